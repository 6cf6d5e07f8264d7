from tests.service.mail.desk import desk  # noqa: F401
from tests.service.mail.office import office  # noqa: F401
