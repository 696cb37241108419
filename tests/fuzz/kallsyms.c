#include "daemon/symbols/kallsyms.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autoptr(FILE) file = fmemopen((void *) data, size, "r");
        g_autoptr(Kallsyms) kallsyms = NULL;

        if (!file || kallsyms_read(file, &kallsyms) < 0)
                return 0;

        FOREACH_ARRAY (symbol, (const KernelSymbol *) kallsyms->symbols->data, kallsyms->symbols->len) {
                const KernelSymbol *found = kernel_symbols_search(kallsyms->symbols, symbol->address);

                g_assert(symbol->name < kallsyms->texts->len);
                g_assert(!found || symbol->address - found->address < found->size);
        }
        return 0;
}
