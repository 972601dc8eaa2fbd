"""Drives the Python SDK. ../driver.ts has the protocol."""
import json
import os
import sys
import threading
import time

from rocketmq import (ClientConfiguration, ConsumeResult, Credentials, FilterExpression, Message, MessageListener,
                      Producer, PushConsumer, SimpleConsumer, TransactionChecker, TransactionResolution)

SQL = 2
running = {}
output = threading.Lock()


def emit(line):
    with output:
        print(json.dumps(line), flush=True)


def report(name, event, message):
    """Returns whether the message is to be acknowledged."""
    body = message.body.decode()
    value = {"topic": message.topic, "tag": message.tag, "body": body, "properties": dict(message.properties),
             "reconsumeTimes": (message.delivery_attempt or 1) - 1, "at": time.time() * 1000}
    emit({"name": name, "event": event, "value": value})
    return not body.startswith("fail")


def configure(request):
    keys = request["keys"]
    return ClientConfiguration(request["nameServer"], Credentials(keys["accessKey"], keys["secretKey"]))


def producer(request):
    class Checker(TransactionChecker):
        def check(self, message):
            report(request["name"], "checked", message)
            return TransactionResolution.COMMIT

    started = Producer(configure(request), (request["topic"],), Checker())
    started.startup()
    running[request["name"]] = started


def send(request):
    sender, draft, message = running[request["name"]], request["messages"][0], Message()
    message.topic, message.body = request["topic"], draft["body"].encode()
    if "tag" in draft:
        message.tag = draft["tag"]
    if "messageGroup" in draft:
        message.message_group = draft["messageGroup"]
    if "deliverAt" in draft:
        message.delivery_timestamp = draft["deliverAt"] // 1000
    properties = draft.get("properties", {})
    for key, value in properties.items():
        message.add_property(key, value)
    transaction = sender.begin_transaction() if request["mode"] == "transaction" else None
    sender.send(message, transaction)
    if properties.get("local") in ("commit", "rollback"):
        getattr(transaction, properties["local"])()


def keep_receiving(name, receiver):
    while True:
        try:
            for message in receiver.receive(16, 3) or []:
                if report(name, "received", message):
                    receiver.ack(message)
        except Exception as error:
            print(error, file=sys.stderr)
            time.sleep(0.1)


def consumer(request):
    class Listener(MessageListener):
        def consume(self, message):
            return ConsumeResult.SUCCESS if report(request["name"], "received", message) else ConsumeResult.FAILURE

    chosen = FilterExpression(request["sql"], SQL) if "sql" in request else FilterExpression(request["tags"])
    subscription = {request["topic"]: chosen}
    if request["kind"] == "push":
        PushConsumer(configure(request), request["group"], Listener(), subscription).startup()
        return
    receiver = SimpleConsumer(configure(request), request["group"], subscription)
    receiver.startup()
    threading.Thread(target=keep_receiving, args=(request["name"], receiver)).start()


def answer(request):
    try:
        {"producer": producer, "send": send, "consumer": consumer}[request["op"]](request)
        emit({"id": request["id"], "result": {}})
    except Exception as error:
        emit({"id": request["id"], "error": f"{type(error).__name__}: {error}"})


for line in sys.stdin:
    threading.Thread(target=answer, args=(json.loads(line),)).start()
os._exit(0)
