from tests.service.mail.desk import desk  # noqa: F401
