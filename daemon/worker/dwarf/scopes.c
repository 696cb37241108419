#include <dwarf.h>

#include "daemon/worker/dwarf/scopes.h"

#define NESTING_MAX 64
#define UNIT_OVERHEAD (16 * KIB)

typedef struct Range {
        uint64_t start, end;
        Dwarf_Off die;
} Range;

/* Of one unit. */
typedef struct Functions {
        GArray *ranges;
        uint64_t discarded_end;
} Functions;

static void functions_free(void *functions) {
        g_array_unref(((Functions *) functions)->ranges);
        g_free(functions);
}

struct Scopes {
        Dwarf *dwarf;
        GArray *units;         /* of Range; made only when .debug_aranges has no answer */
        GHashTable *functions; /* a unit's offset to its Functions */
        size_t parsed_bytes;
};

Scopes *scopes_new(Dwarf *dwarf) {
        Scopes *scopes = g_new(Scopes, 1);

        *scopes = (Scopes){ dwarf, .functions = g_hash_table_new_full(NULL, NULL, NULL, functions_free) };
        return scopes;
}

void scopes_free(Scopes *scopes) {
        g_clear_pointer(&scopes->units, g_array_unref);
        g_hash_table_unref(scopes->functions);
        g_free(scopes);
}

size_t scopes_take_parsed_bytes(Scopes *scopes) {
        size_t bytes = scopes->parsed_bytes;

        scopes->parsed_bytes = 0;
        return bytes;
}

/* Returns the end of the ranges that were left out. */
static uint64_t ranges_add(GArray *ranges, Dwarf_Die *die) {
        Dwarf_Addr base, start, end, discarded_end = 0;

        /* Linkers leave the code that they discarded at address 0 or 1. */
        for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
                if (start > 1 && start < end) {
                        Range range = { start, end, dwarf_dieoffset(die) };

                        g_array_append_val(ranges, range);
                } else if (start <= 1)
                        discarded_end = MAX(discarded_end, end);
        return discarded_end;
}

static int range_compare(const void *a, const void *b) {
        return CMP(((const Range *) a)->start, ((const Range *) b)->start);
}

static bool ranges_find(const Scopes *scopes, const GArray *ranges, uint64_t address, Dwarf_Die *ret) {
        const Range *items = (const Range *) ranges->data;
        size_t n = PARTITION_POINT(i, ranges->len, items[i].start <= address);

        return n > 0 && address < items[n - 1].end && dwarf_offdie(scopes->dwarf, items[n - 1].die, ret);
}

/* clang writes no .debug_aranges, and a program may be linked from both kinds of unit. */
static void index_units(Scopes *scopes) {
        Dwarf_Die unit;

        scopes->units = g_array_new(false, false, sizeof(Range));
        for (Dwarf_CU *next = NULL;
             dwarf_get_units(scopes->dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;)
                if (dwarf_tag(&unit) == DW_TAG_compile_unit || dwarf_tag(&unit) == DW_TAG_skeleton_unit)
                        ranges_add(scopes->units, &unit);
        g_array_sort(scopes->units, range_compare);
}

bool scopes_find_unit(Scopes *scopes, uint64_t address, Dwarf_Die *ret) {
        Dwarf_Aranges *table = NULL;
        Dwarf_Addr start;
        Dwarf_Off unit;

        /* Not dwarf_addrdie(), which takes the ranges of discarded code at their word. */
        dwarf_getaranges(scopes->dwarf, &table, NULL);
        if (dwarf_getarangeinfo(dwarf_getarange_addr(table, address), &start, NULL, &unit) == 0 && start > 1)
                return dwarf_offdie(scopes->dwarf, unit, ret);

        if (!scopes->units)
                index_units(scopes);
        return ranges_find(scopes, scopes->units, address, ret);
}

/* Functions can be defined inside namespaces, types, and other functions, as lambdas are. */
static void index_functions(Functions *functions, Dwarf_Die *parent, unsigned depth) {
        uint64_t discarded_end;
        Dwarf_Die die;

        for (int r = dwarf_child(parent, &die); r == 0 && depth < NESTING_MAX;
             r = dwarf_siblingof(&die, &die))
                switch (dwarf_tag(&die)) {
                case DW_TAG_subprogram:
                        discarded_end = ranges_add(functions->ranges, &die);
                        functions->discarded_end = MAX(functions->discarded_end, discarded_end);
                        [[fallthrough]];
                case DW_TAG_namespace:
                case DW_TAG_module:
                case DW_TAG_lexical_block:
                case DW_TAG_class_type:
                case DW_TAG_structure_type:
                case DW_TAG_union_type:
                        index_functions(functions, &die, depth + 1);
                        break;
                default:
                        break;
                }
}

static bool enter_child(Dwarf_Die *die, uint64_t address) {
        for (int r = dwarf_child(die, die); r == 0; r = dwarf_siblingof(die, die)) {
                int tag = dwarf_tag(die);

                if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
                    dwarf_haspc(die, address) > 0)
                        return true;
        }
        return false;
}

static size_t unit_size(Dwarf *dwarf, Dwarf_Die *unit) {
        Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit), end = start;

        dwarf_nextcu(dwarf, start, &end, NULL, NULL, NULL, NULL);
        return end - start;
}

static const Functions *functions_of(Scopes *scopes, Dwarf_Die *unit) {
        void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
        Functions *functions = g_hash_table_lookup(scopes->functions, key);

        if (!functions) {
                functions = g_new(Functions, 1);
                *functions = (Functions){ g_array_new(false, false, sizeof(Range)) };
                index_functions(functions, unit, 0);
                g_array_sort(functions->ranges, range_compare);
                g_hash_table_insert(scopes->functions, key, functions);
                scopes->parsed_bytes += UNIT_OVERHEAD + unit_size(scopes->dwarf, unit);
        }
        return functions;
}

Dwarf_Line *scopes_find_line(Scopes *scopes, Dwarf_Die *unit, uint64_t address) {
        return address > functions_of(scopes, unit)->discarded_end ? dwarf_getsrc_die(unit, address) : NULL;
}

size_t scopes_find(Scopes *scopes, Dwarf_Die *unit, uint64_t address, Dwarf_Die ret[static SCOPES_MAX]) {
        const GArray *functions = functions_of(scopes, unit)->ranges;
        Dwarf_Die die;
        size_t n = 0;

        for (bool found = ranges_find(scopes, functions, address, &die); found && n < SCOPES_MAX;
             found = enter_child(&die, address))
                if (dwarf_tag(&die) != DW_TAG_lexical_block)
                        ret[n++] = die;
        return n;
}
