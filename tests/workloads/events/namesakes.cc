// Functions whose names are hard to probe by. It calls each a different number of times.

#define VISIBLE __attribute__((noipa))

namespace shop {
VISIBLE int total(int n) {
        return n + 1;
}

VISIBLE int total(double n) {
        return (int) n + 2;
}

VISIBLE int checkout(int n) {
        return n + 3;
}
} // namespace shop

extern "C" {
VISIBLE static int chosen_version(int n) {
        return n + 4;
}

static int (*choose())(int) {
        return chosen_version;
}

int chosen(int n) __attribute__((ifunc("choose")));
}

int main() {
        for (int i = 0; i < 10; i++)
                shop::total(shop::total(shop::total(i)) + 0.5);
        for (int i = 0; i < 30; i++)
                shop::checkout(chosen(i));
        return 0;
}
