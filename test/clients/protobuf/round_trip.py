"""round_trip.py PROTO_DIR PORT SEED CHECK: judges a service with Python's protobuf, and prints what it checked."""

import json
import math
import os
import random
import struct
import sys
import threading

import grpc
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field

proto_dir, port, seed, check = sys.argv[1:]
os.chdir(proto_dir)
sys.path.append(".")
protos, services = grpc.protos_and_services("every.proto")
mirror = services.MirrorStub(grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]))
rng = random.Random(seed)

ROUNDS = 300
RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}
LONGS = (Field.CPPTYPE_INT64, Field.CPPTYPE_UINT64)
FLOATS = {Field.CPPTYPE_FLOAT: "f", Field.CPPTYPE_DOUBLE: "d"}
TEXTS = ["", "__proto__", "constructor", "fields", "kind", "0", "\ufeffa", "\ufffd", "\0", "茶🍵", "é" * 200]


def integer(low, high):
    near_power = rng.choice([1, -1]) * 2 ** rng.randrange(65) + rng.randint(-1, 1)
    return max(low, min(high, rng.choice([0, low, high, near_power, rng.randint(low, high)])))


def text():
    return rng.choice([rng.choice(TEXTS), "".join(chr(rng.randrange(0xD800)) for _ in range(3))])


def scalar(field):
    if field.cpp_type in RANGES:
        return integer(*RANGES[field.cpp_type])
    if field.cpp_type in FLOATS:
        layout = FLOATS[field.cpp_type]
        [drawn] = struct.unpack(layout, rng.randbytes(struct.calcsize(layout)))
        return rng.choice([0.0, -0.0, math.inf, -math.inf, math.nan, 1.5 if math.isnan(drawn) else drawn])
    if field.enum_type:
        return rng.choice([*field.enum_type.values_by_number, *([] if field.enum_type.is_closed else [77])])
    if field.type == Field.TYPE_BOOL:
        return rng.random() < 0.5
    return text() if field.type == Field.TYPE_STRING else rng.randbytes(rng.choice([0, 1, 200]))


def data(depth):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice([None, True, False, 0, rng.uniform(-1e9, 1e9), text()])
    items = [data(depth - 1) for _ in range(rng.randrange(3))]
    # Data whose only key is "fields" can be taken for a Struct's message, as the manual says.
    return items if rng.random() < 0.5 else {"n": 1, **{text(): item for item in items}}


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def fill(message, depth):
    message.SetInParent()
    name = message.DESCRIPTOR.name
    if name == "Timestamp":
        message.seconds = integer(-62135596800, 253402300799)
        message.nanos = rng.choice([integer(0, 999) * 10**6, integer(0, 10**9 - 1)])
    elif name == "Duration":
        message.FromNanoseconds(integer(-315576000000 * 10**9, 315576000000 * 10**9))
    elif name == "Struct":
        message.update({"n": 1, text(): data(2)})
    elif name == "ListValue":
        message.extend([data(2) for _ in range(rng.randrange(3))])
    elif name == "Value":
        json_format.ParseDict(data(2), message)
    elif name == "Any":
        message.Pack(protos.Text(text="a" + text()))
    else:
        for field in message.DESCRIPTOR.fields:
            chance = 0.8 if len(message.DESCRIPTOR.fields) == 1 else 0.4 if name == "Legacy" else 0.2 / 4**depth
            if field.is_required or rng.random() < chance:
                fill_field(message, field, depth)
    return message


def fill_field(message, field, depth):
    value = getattr(message, field.name)
    if is_map(field):
        key, item = field.message_type.fields
        for _ in range(rng.randint(1, 3)):
            if item.message_type:
                entry = value[scalar(key)]
                entry.Clear()
                fill(entry, depth + 1)
            else:
                value[scalar(key)] = scalar(item)
    elif field.is_repeated:
        for _ in range(rng.randint(1, 3)):
            fill(value.add(), depth + 1) if field.message_type else value.append(scalar(field))
    elif field.message_type:
        fill(value, depth + 1)
    else:
        setattr(message, field.name, scalar(field))


def name_of(field):
    return field.name if field.name == "type_url" else field.camelcase_name


def seen(field, value):
    """A value as the manual says that a handler sees it, in the notation of the module's `show`."""
    if field.message_type:
        return seen_message(value)
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else tagged_number(value)
    if field.cpp_type in LONGS:
        return str(value)
    if field.type == Field.TYPE_BYTES:
        return {"$bytes": value.hex()}
    return value if isinstance(value, (bool, str)) else tagged_number(value)


def tagged_number(value):
    return {"$number": "NaN" if math.isnan(value) else struct.pack(">d", value).hex()}


def key_text(key):
    return key if isinstance(key, str) else json.dumps(key)


def seen_message(message):
    view = {}
    for field in message.DESCRIPTOR.fields:
        value, oneof = getattr(message, field.name), field.containing_oneof
        if is_map(field):
            view[name_of(field)] = {key_text(key): seen(field.message_type.fields[1], value[key]) for key in value}
        elif field.is_repeated:
            view[name_of(field)] = [seen(field, item) for item in value]
        elif not oneof or message.HasField(field.name):
            is_null = field.message_type and not message.HasField(field.name)
            view[name_of(field)] = None if is_null else seen(field, value)
            if oneof and not oneof.name.startswith("_"):
                view[oneof.name] = name_of(field)
    return view


def natural(field, value):
    """A value as a JavaScript programmer would give it, in the notation of the module's `make`."""
    if field.cpp_type in LONGS:
        return value if abs(value) < 2**53 else {"$bigint": str(value)}
    return natural_message(value) if field.message_type else seen(field, value)


def natural_message(message):
    name = message.DESCRIPTOR.name
    if name == "Timestamp" and message.nanos % 10**6 == 0:
        return {"$date": message.ToMilliseconds()}
    if name in ("Timestamp", "Duration", "Struct", "ListValue", "Value", "Any"):
        return json_format.MessageToDict(message)
    if name == "FieldMask":
        return list(message.paths)
    if message.DESCRIPTOR.file.name == "google/protobuf/wrappers.proto":
        return natural(message.DESCRIPTOR.fields[0], message.value)
    made = {}
    for field, value in message.ListFields():
        if is_map(field):
            key, item = field.message_type.fields
            made[name_of(field)] = {"$map": [[natural(key, it), natural(item, value[it])] for it in value]}
        else:
            made[name_of(field)] = [natural(field, it) for it in value] if field.is_repeated else natural(field, value)
    return made


def expect_same(got, sent):
    """Bytes are compared, since they tell presence, -0 and NaN apart."""
    assert got.SerializeToString(deterministic=True) == sent.SerializeToString(deterministic=True), "\n".join(
        f"{field.name}: sent {getattr(sent, field.name)!r}, got {getattr(got, field.name)!r}"
        for field in sent.DESCRIPTOR.fields
        if repr(getattr(sent, field.name)) != repr(getattr(got, field.name))
    )


def messages():
    drawn = [fill(protos.Every(), 0) for _ in range(ROUNDS)]
    # The members of the oneof compete, so each also gets a message of its own.
    for field in protos.Every.DESCRIPTOR.oneofs_by_name["choice"].fields:
        drawn.append(protos.Every())
        fill_field(drawn[-1], field, 0)
    used = {field.name for message in drawn for field, _ in message.ListFields()}
    assert used == set(protos.Every.DESCRIPTOR.fields_by_name), "some fields were never drawn"
    return drawn


def echo():
    sent = messages()
    for message, streamed in zip(sent, mirror.EchoEach(iter(sent)), strict=True):
        expect_same(mirror.Echo(message), message)
        expect_same(streamed, message)
    return len(sent)


def show():
    sent = messages()
    for message in sent:
        got, expected = json.loads(mirror.Show(message).text), seen_message(message)
        assert got == expected, [(it, got.get(it), expected.get(it)) for it in {*got, *expected} if got.get(it) != expected.get(it)]
    return len(sent)


def make():
    sent = messages()
    for message in sent:
        expect_same(mirror.Make(protos.Text(text=json.dumps(natural_message(message)))), message)
    return len(sent)


def statuses():
    said = ["".join(map(chr, range(1, 128))), " 100% of %3A: não 🍵 "]
    for sentence in said:
        try:
            mirror.Fail(protos.Text(text=sentence))
            raise AssertionError("the call did not fail")
        except grpc.RpcError as error:
            assert error.details() == sentence, error.details()
    return len(said)


def early_end():
    answered = threading.Event()

    def requests():
        yield protos.Text(text="first")
        answered.wait()

    try:
        assert mirror.First(requests()).text == "first"
    finally:
        answered.set()
    return 1


print({"echo": echo, "show": show, "make": make, "statuses": statuses, "early_end": early_end}[check]())
