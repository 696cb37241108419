"""Spins in outer(), middle() and inner()."""


def inner(n):
    return n * 2


def middle():
    for i in range(1000):
        inner(i)


def outer():
    while True:
        middle()


outer()
