/* inlined SECONDS: burns CPU in two calls that are inlined into holder(). Tests find the lines by their
 * marks. */

#include "burn.h"

__attribute__((always_inline)) static inline void innermost(double seconds) {
        BURN(seconds); /* line of innermost */
}

__attribute__((always_inline)) static inline void between(double seconds) {
        innermost(seconds); /* line of between */
}

FRAME static void holder(double seconds) {
        between(seconds); /* line of holder */
}

int main(int argc, char *argv[]) {
        holder(atof(argv[1])); /* line of main */
        return 0;
}
