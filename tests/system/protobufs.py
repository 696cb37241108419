"""Classes for perfd's .proto files, so that Google's protobuf library checks what protobuf-c wrote."""

import subprocess
import tempfile
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, message_factory
from harness import SOURCE


def load(path):
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", f"--descriptor_set_out={output.name}", path], cwd=SOURCE, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
    classes = message_factory.GetMessages(list(files))
    return SimpleNamespace(**{name.partition(".")[2]: kind for name, kind in classes.items()})


pprof = load("daemon/api/encode/pprof.proto")
querier = load("daemon/api/querier.proto")
pusher = load("daemon/push/push.proto")


def stacks_of(profile):
    """The last value of each stack of a pprof profile, by its folded name."""
    functions = {function.id: profile.string_table[function.name] for function in profile.function}
    names = {location.id: functions[location.line[0].function_id] for location in profile.location}
    stacks = {}
    for sample in profile.sample:
        key = ";".join(names[location] for location in reversed(sample.location_id))
        stacks[key] = stacks.get(key, 0) + sample.value[-1]
    return stacks
