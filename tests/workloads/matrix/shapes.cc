/* Usage: shapes MILLISECONDS */

#include <unistd.h>

#include "scene.h"

namespace geometry {
namespace {
KEEP void spin(volatile double &sum) {
        while (!done)
                sum = sum + 1;
}
} // namespace

template <typename Number, int sides> struct Polygon {
        KEEP Number operator()(Number) const {
                volatile Number sum = 0;

                spin(sum);
                return sum;
        }
};

struct Shape {
        KEEP Shape() {
                Polygon<double, 3>()(1);
                STAY();
        }
};

KEEP void fail() {
        throw 1;
}
} // namespace geometry

int main(int, char *argv[]) {
        begin_scene(argv[1]);
        geometry::Shape();

        begin_scene(argv[1]);
        while (!done)
                try {
                        geometry::fail();
                } catch (int) {
                }

        return finale();
}
