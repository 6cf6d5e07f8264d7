"""Just the AWS calls that a sweep makes, from memory and over TLS.

ministack is too slow at transactions for a sweep of a thousand roles to get as far as sending.
"""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refused(Exception):
    pass


class Account:
    def __init__(self):
        self.table, self.parameters = defaultdict(dict), {}

    def PutParameter(self, Name, Value, **_):
        self.parameters[Name] = Value

    def GetParameter(self, Name, **_):
        if Name not in self.parameters:
            raise Refused("ParameterNotFound")
        return {"Parameter": {"Value": self.parameters[Name]}}

    def GetItem(self, Key, **_):
        item = self.table[Key["pk"]["S"]].get(Key["sk"]["S"])
        return {"Item": item} if item else {}

    def Query(self, ExpressionAttributeValues, Limit, ExclusiveStartKey=None, **_):
        asked = {name: next(iter(v.values())) for name, v in ExpressionAttributeValues.items()}

        def place(item):
            return (
                int(item["due"]["N"]) if ":queue" in asked else 0,
                item["pk"]["S"],
                item["sk"]["S"],
            )

        if ":queue" in asked:
            items = [
                {name: item[name] for name in ("pk", "sk", "queue", "due")}
                for partition in self.table.values()
                for item in partition.values()
                if item.get("queue") == {"S": asked[":queue"]}
                and int(item["due"]["N"]) <= int(asked[":until"])
            ]
        else:
            partition = self.table[asked[":pk"]]
            items = [partition[sk] for sk in partition if sk.startswith(asked.get(":prefix", ""))]
        start = place(ExclusiveStartKey) if ExclusiveStartKey else ()
        page = sorted((item for item in items if place(item) > start), key=place)[:Limit]
        return {"Items": page} | ({"LastEvaluatedKey": page[-1]} if len(page) == Limit else {})

    def Scan(self, **_):
        return {"Items": [{"pk": {"S": name}} for name, items in self.table.items() if items]}

    def PutItem(self, **write):
        self.TransactWriteItems([{"Put": write}])

    def UpdateItem(self, **write):
        values, key = write["ExpressionAttributeValues"], write["Key"]
        if ":queue" in values:
            return self.TransactWriteItems([{"Update": write}])
        item = self.table[key["pk"]["S"]].setdefault(key["sk"]["S"], key)
        item.update({name.removeprefix(":"): value for name, value in values.items()})
        return {"Attributes": item}

    def DeleteItem(self, **write):
        self.TransactWriteItems([{"Delete": write}])

    def TransactWriteItems(self, TransactItems, **_):
        results = []
        for ((verb, write),) in map(dict.items, TransactItems):
            key = write.get("Item") or write["Key"]
            old = self.GetItem(key).get("Item", {})
            values = write.get("ExpressionAttributeValues", {})
            allowed = (values.get(":expect"), values.get(":own", "none"))
            if "ConditionExpression" in write and old.get("version") not in allowed:
                raise Refused("ConditionalCheckFailedException")
            moved = verb == "Update" and old | {"queue": values[":queue"], "due": values[":due"]}
            results.append((self.table[key["pk"]["S"]], key["sk"]["S"], moved or write.get("Item")))
        for partition, sort, item in results:
            if item:
                partition[sort] = item
            else:
                partition.pop(sort, None)


@contextmanager
def quick_aws(tls):
    """Gives its endpoint's URL."""
    account, lock = Account(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            request = self.rfile.read(int(self.headers["content-length"]))
            status, body = 200, "<PublishResponse><PublishResult/></PublishResponse>"
            if target := self.headers["x-amz-target"]:
                call = getattr(account, target.rpartition(".")[2])
                try:
                    with lock:
                        body = json.dumps(call(**json.loads(request)) or {})
                except Refused as code:
                    status, body = 400, json.dumps({"__type": str(code)})
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
