"""javac compiles its own sources over and over, while Java Flight Recorder samples the same process."""

import json
import re
import subprocess
import time
import zipfile
from collections import Counter
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from conda import conda_prefix, releases
from runtimes_case import Case, Reference

WARM_UP = 60
PACKAGES = ("code", "comp", "jvm", "parser", "tree", "util")

APPLICATION = """
public class Again {
    public static void main(String[] arguments) {
        while (javax.tools.ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) {}
    }
}
"""

SETTINGS = """<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">2 ms</setting>
</event></configuration>"""


def debian_sources(folder: Path) -> Path:
    """Installing the package would bring in the JDK's desktop half."""
    subprocess.run(
        ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", "openjdk-17-source"],
        cwd=folder,
        check=True,
    )
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "package"], check=True)
    return folder / "package/usr/lib/jvm/openjdk-17/lib/src.zip"


def flight_recorder(home: Path, folder: Path, pid: int, seconds: float) -> Reference:
    """Its start throws all compiled code away, so it has been running since the JVM's."""
    recording = folder / "recording.jfr"
    time.sleep(seconds)
    dump = ["JFR.dump", "name=1", f"filename={recording}"]
    ended = datetime.now(timezone.utc)
    subprocess.run([home / "bin/jcmd", str(pid), *dump], check=True, stdout=subprocess.DEVNULL)
    Path(f"/tmp/.java_pid{pid}").unlink()

    listing = subprocess.check_output([home / "bin/jfr", "print", "--json", "--stack-depth", "4", recording])
    functions: Counter[str] = Counter()
    for event in json.loads(listing)["recording"]["events"]:
        if (
            not 0
            <= (ended - datetime.fromisoformat(event["values"]["startTime"])).total_seconds()
            <= seconds
        ):
            continue
        methods = (frame["method"] for frame in event["values"]["stackTrace"]["frames"])
        names = (f"{m['type']['name'].replace('/', '.')}.{m['name']}" for m in methods)
        functions[
            next((name for name in names if not re.search(r"\$\$Lambda|LambdaForm\$|\$Holder\.", name)), "")
        ] += 1
    return Reference("JFR", functions)


def case(release: str, folder: Path) -> Case:
    folder.mkdir()
    if release == "debian":
        home, archive = Path("/usr/bin/javac").resolve().parents[1], debian_sources(folder)
    else:
        home = conda_prefix("openjdk", release) / "lib/jvm"
        archive = home / "lib/src.zip"

    with zipfile.ZipFile(archive) as sources:
        sources.extractall(folder, [name for name in sources.namelist() if name.startswith("jdk.compiler/")])
    module = folder / "jdk.compiler"
    files = [path for name in PACKAGES for path in sorted(module.glob(f"com/sun/tools/javac/{name}/*.java"))]
    (folder / "Again.java").write_text(APPLICATION)
    subprocess.run([home / "bin/javac", folder / "Again.java"], check=True)

    (folder / "samples.jfc").write_text(SETTINGS)
    record = f"-XX:StartFlightRecording:settings={folder / 'samples.jfc'}"
    # A JVM that is killed would leave its counters and its recordings in /tmp.
    tidy = ["-XX:+PerfDisableSharedMem", f"-XX:FlightRecorderOptions:repository={folder}"]
    options = ["-nowarn", "-proc:none", "-implicit:none", "--patch-module", f"jdk.compiler={module}"]
    return Case(
        f"java {release}, javac",
        [
            home / "bin/java",
            record,
            *tidy,
            "-cp",
            folder,
            "Again",
            *options,
            "-d",
            folder / "classes",
            *files,
        ],
        warm_up=WARM_UP,
        is_managed=lambda frame: frame in ("[anon]", "Interpreter", "StubRoutines"),
        reference=partial(flight_recorder, home, folder),
    )


def cases(folder: Path) -> list[Case]:
    return [case(release, folder / f"java-{release}") for release in releases("21")]
