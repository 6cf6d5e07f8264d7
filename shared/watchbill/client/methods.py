"""One method for each operation. `Client`, `AsyncClient`, the command and MCP all call these."""

from watchbill.client.admin_methods import AdminMethods
from watchbill.client.file_methods import FileMethods
from watchbill.client.lease_methods import LeaseMethods
from watchbill.client.mail_methods import MailMethods
from watchbill.client.question_methods import QuestionMethods
from watchbill.client.reading_methods import ReadingMethods


class Methods(
    LeaseMethods, MailMethods, QuestionMethods, ReadingMethods, AdminMethods, FileMethods
):
    pass
