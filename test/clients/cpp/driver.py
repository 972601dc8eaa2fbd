"""Drives the C++ client through PyPI's `rocketmq`, which bundles it. ../driver.ts has the protocol."""
import json
import os
import sys
import threading

from rocketmq.client import Message, Producer, PullConsumer, PushConsumer, RecvMessage
from rocketmq.ffi import MessageModel, dll

SUCCESS, LATER = 0, 1
running = {}
writing = threading.Lock()
# The library prints to standard output, which the answers need for themselves.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def emit(line):
    with writing:
        print(json.dumps(line), file=answers, flush=True)


def describe(message):
    properties = {name: message.get_property(name).decode() for name in ("TAGS", "KEYS", "note")}
    return {"id": message.id, "topic": message.topic, "body": message.body.decode(), "properties": properties,
            "queueOffset": message.queue_offset, "reconsumeTimes": message.reconsume_times}


def start(client, request):
    client.set_namesrv_addr(request["nameServer"])
    keys = request["keys"]
    if keys["accessKey"]:
        client.set_session_credentials(keys["accessKey"], keys["secretKey"], "ALIYUN")
    client.start()
    running[request["name"]] = client
    return client


def producer(request):
    client = Producer(request["group"], timeout=20_000)
    dll.SetProducerInstanceName(client._handle, request["name"].encode())
    start(client, request)


def to_message(topic, draft):
    message = Message(topic)
    message.set_body(draft["body"])
    if "tag" in draft:
        message.set_tags(draft["tag"])
    if "key" in draft:
        message.set_keys(draft["key"])
    if "delayLevel" in draft:
        message.set_delay_time_level(draft["delayLevel"])
    for name, value in draft.get("properties", {}).items():
        message.set_property(name, value)
    return message


def send(request):
    sender = running[request["name"]]
    messages = [to_message(request["topic"], draft) for draft in request["messages"]]
    if request["mode"] == "oneway":
        return sender.send_oneway(messages[0])
    if request["mode"] == "batch":
        sent = sender.send_batch(messages)
    elif "queue" in request:
        sent = sender.send_orderly(messages[0], request["queue"]["queueId"])
    else:
        sent = sender.send_sync(messages[0])
    if sent.status != 0:
        raise RuntimeError(sent.status.name)
    return {"id": sent.msg_id, "queueOffset": sent.offset}


def consumer(request):
    def receive(_consumer, handle):
        message = RecvMessage(handle)
        emit({"name": request["name"], "event": "received", "value": describe(message)})
        return LATER if request.get("failing") and message.reconsume_times == 0 else SUCCESS

    model = MessageModel.BROADCASTING if request.get("broadcast") else MessageModel.CLUSTERING
    client = PushConsumer(request["group"], orderly=request["kind"] == "ordered", message_model=model)
    client.set_instance_name(request["name"])
    # With `subscribe`, a handler fails by raising, and ctypes then gives the library an undefined status.
    dll.Subscribe(client._handle, request["topic"].encode(), request["tags"].encode())
    client._register_callback(receive)
    start(client, request)


def pull(request):
    client = start(PullConsumer(request["group"]), request)
    return [describe(message) for message in client.pull(request["topic"])]


def stop(request):
    running[request["name"]].shutdown()


def answer(request):
    operations = {"producer": producer, "send": send, "consumer": consumer, "pull": pull, "stop": stop}
    try:
        emit({"id": request["id"], "result": operations[request["op"]](request) or {}})
    except Exception as error:
        emit({"id": request["id"], "error": f"{type(error).__name__}: {error}"})


# One at a time: this release fails a call at once if another thread holds its table of connections.
for line in sys.stdin:
    answer(json.loads(line))
os._exit(0)
