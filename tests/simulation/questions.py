"""Holds the answers to questions, and the pages about them, against the model."""

from collections import defaultdict

from msgspec import msgpack

from tests.simulation.model_pager import Incident
from tests.simulation.promises import Promise, require
from watchbill.fold.alerts.outbox import Outbox

ANSWERS = ("answer", "answer by link")
KIND = "question"


class Questions:
    def __init__(self, alerts):
        self.alerts, self.seen = alerts, alerts.seen
        self.alert_ids = set()
        # By role and question: the incident of one that has been paged and not yet called off.
        self.paged = defaultdict(dict)

    def chosen(self, request, record, mail):
        """What the model leaves to the service, as fields to add to the request."""
        if request.verb == "ask":
            return {"question": record["questions"][-1]["id"]}
        if request.verb not in ANSWERS:
            return {}
        said = f"{request.fields['agent']}: {request.fields['text']}\n"
        posted = len(mail) == 1 and said in mail[0]["body"]
        require(posted, Promise.ANSWER_KEPT, request, "left the mail", mail)
        return {"name": mail[0]["name"], "body": mail[0]["body"]}

    def took_effect(self, request, after, answer):
        if request.verb in (*ANSWERS, "questions/withdraw"):
            error = answer.get("error")
            require(error != "already_exists", Promise.FIRST_ANSWER, request, "was stored")
            require(error != "forbidden", Promise.NOT_THE_ASKER, request, "was stored")
        if request.verb in ANSWERS and "id" in answer:
            question = after.desk.questions[-1]
            gone = all(lease.token != question.token for lease in after.acting)
            self.seen["answer outlived its asker"] += gone
            self.seen["answer reserved"] += bool(after.desk.letter(question.letter).not_before)

    def swept(self, name, role, outboxes):
        """A sweep wrote the role, and these writes of its outboxes. Returns the new alerts."""
        new = []
        for write in outboxes:
            for alert in msgpack.decode(write.body, type=Outbox).pending:
                if KIND in (alert.kind, alert.about) and alert.id not in self.alert_ids:
                    self.alert_ids.add(alert.id)
                    new.append(alert)
                    (self._page if alert.kind == KIND else self._call_off)(name, role, alert)
        return new

    def check_nothing_due(self, name, role):
        still_open, paged = {each.id for each in role.desk.open_questions}, self.paged[name].keys()
        require(still_open == paged, Promise.ASKED, name, "pages", set(paged), "not", still_open)

    def _page(self, name, role, alert):
        question = {each.id: each for each in role.desk.open_questions}.get(alert.question.id)
        require(question, Promise.ASKED, "paged though it is not open:", alert)
        askers = {question.agent, name, f"@{name}"}.intersection(alert.recipients)
        require(not askers, Promise.NOT_THE_ASKER, askers, "got", alert)
        new = Incident(alert.incident, KIND, False, alert.at)
        incident = self.paged[name].setdefault(question.id, new)
        self.seen["question paged again"] += incident is not new
        self.seen["question paged in a quiet time"] += role.parked
        incident.heard |= set(alert.recipients)
        self.alerts.pagers[name].by_id[incident.id] = incident
        self.alerts.owe(name, incident, KIND, alert.at, alert.recipients)

    def _call_off(self, name, role, alert):
        ids = [each for each, known in self.paged[name].items() if known.id == alert.incident]
        closed = ids and all(each.id != ids[0] for each in role.desk.open_questions)
        require(closed, Promise.ASKED, "called off though it is open:", alert)
        incident = self.paged[name].pop(ids[0])
        self.alerts.owe(name, incident, "recovered", None, incident.heard)
