"""Usage: scenes.py SCENE. Each scene's stacks are known. Most run until they are killed."""

import asyncio
import gc
import itertools
import os
import random
import sys
import threading
import time
import zlib


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(3000):
            pass


def spin():
    """Prints its callers as Python itself sees them, outermost first."""
    frame, callers = sys._getframe(1), []
    while frame:
        callers.insert(0, f"{frame.f_code.co_qualname}:{frame.f_lineno}")
        frame = frame.f_back
    print(*callers, flush=True)
    while True:
        burn(1)


class Größe:
    def __init__(self):
        self.測定()

    def 測定(self):
        def 𠮷():
            return sorted(
                [0],
                key=lambda _: self.value,
            )

        return 𠮷()

    @property
    def value(self):
        for _ in range(2):
            if _ == 0:
                continue
            # The line table now steps backwards.
            max(
                0,
                1,
                key=lambda _: spin(),
            )


def chain():
    Größe()


def in_thread():
    threading.Thread(target=chain).start()


def generators():
    def inner():
        yield spin()

    def outer():
        yield from inner()

    async def leaf():
        await asyncio.sleep(0)
        return list(outer())

    async def task():
        await leaf()

    asyncio.run(task())


def descend(depth):
    return descend(depth - 1) if depth else spin()


def descend_through_c(depth):
    return next(map(descend_through_c, [depth - 1])) if depth else spin()


def deep():
    descend(900)


def deep_through_c():
    descend_through_c(200)


def bottomless():
    sys.setrecursionlimit(20000)
    descend(10000)


WORK = """
def {name}(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        garbage = [[] for _ in range(500)]
        garbage.append(garbage)
"""


def ratio():
    gc.set_threshold(100)
    while True:
        for name, seconds in ("heavy", 0.021), ("light", 0.007):
            exec(WORK.format(name=name), globals())
            globals()[name](seconds)


def run_new(name, line):
    """Returns where its code was."""
    space = {"burn": burn}
    exec(compile("\n" * (line - 1) + f"def {name}(): burn(0.001)", f"{name}.py", "exec"), space)
    function = space.pop(name)
    function()
    return id(function.__code__)


def run_even():
    return run_new("even", 2)


def run_odd():
    return run_new("odd_", 3)


def reuse():
    """Prints how many addresses have held both functions."""
    places = {run_even: set(), run_odd: set()}
    for turn in itertools.count():
        run = random.choice(list(places))
        place = run()
        if turn < 100:
            places[run].add(place)
        elif turn == 100:
            print(len(places[run_even] & places[run_odd]), flush=True)


def calls():
    """Enters and leaves the evaluation loop as often as it can."""

    def left(x):
        return x

    def right(x):
        return x

    def go_left():
        list(map(left, range(300)))

    def go_right():
        list(map(right, range(300)))

    while True:
        go_left()
        go_right()


def threads():
    def compress():
        data = os.urandom(1 << 20)
        while True:
            zlib.compress(data)  # lets go of the GIL

    def compute():
        while True:
            burn(1)

    def start(function):
        with open("/proc/thread-self/comm", "w") as comm:
            comm.write(function.__name__)
        function()

    for function in compress, compute:
        threading.Thread(target=start, args=[function]).start()
    for _ in range(100):
        threading.Thread(target=threading.Event().wait).start()


def extension():
    import sandwich

    def callback():
        sandwich.spin()

    sandwich.call(callback)


def subinterpreter():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    module.run_string(module.create(), "def inside():\n  while True: pass\ninside()")


def brief():
    burn(0.02)
    os._exit(0)


def forks():
    burn(0.3)
    sys.stdin.readline()
    for _ in range(20):
        if os.fork() == 0:
            with open("/proc/self/comm", "w") as comm:
                comm.write("child")
            brief()
        os.wait()


def then_exec():
    burn(0.3)
    os.execv(sys.argv[2], sys.argv[2:])


globals()[sys.argv[1]]()
