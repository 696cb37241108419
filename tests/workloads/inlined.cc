/* inlined SECONDS: burns CPU in inlined calls to which gcc gives no mangled names. */

#include "burn.h"

#define INLINED __attribute__((always_inline))

namespace shop {
namespace {
struct Till {
        INLINED void add(double seconds) {
                BURN(seconds);
        }
};
} // namespace

INLINED static inline void checkout(double seconds) {
        auto pay = [](double amount) INLINED { Till().add(amount); };

        pay(seconds);
}
} // namespace shop

int main(int, char *argv[]) {
        shop::checkout(atof(argv[1]));
        return 0;
}
