#include <dwarf.h>

#include "daemon/worker/dwarf/function-name.h"
#include "daemon/worker/elf/symtab.h"

#define REFERENCES_MAX 8
#define STEPS_MAX 64

static const char *string_attribute(Dwarf_Die *die, unsigned name) {
        Dwarf_Attribute attribute;

        return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool is_cplusplus(Dwarf_Die *unit) {
        int language = dwarf_srclang(unit);

        return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
               language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

static Dwarf_Die declaration_of(Dwarf_Die die) {
        Dwarf_Attribute attribute;

        for (unsigned i = 0; i < REFERENCES_MAX; i++)
                if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute) ?:
                                               dwarf_attr(&die, DW_AT_specification, &attribute),
                                       &die))
                        break;
        return die;
}

/* dwarf_getscopes_die() would visit every entry of the unit. An entry's descendants directly follow it, so
 * this passes over them. Fails at the top of the unit. */
static bool find_parent(Dwarf_Die *die, Dwarf_Die *ret) {
        Dwarf_Off offset = dwarf_dieoffset(die);
        Dwarf_Die parent, child, next;

        if (!dwarf_diecu(die, &parent, NULL, NULL))
                return false;

        for (unsigned depth = 0; depth < STEPS_MAX && dwarf_child(&parent, &child) == 0; depth++) {
                while (dwarf_dieoffset(&child) < offset && dwarf_siblingof(&child, &next) == 0 &&
                       dwarf_dieoffset(&next) <= offset)
                        child = next;
                if (dwarf_dieoffset(&child) == offset) {
                        *ret = parent;
                        return depth > 0;
                }
                parent = child;
        }
        return false;
}

/* NULL unless its name is mangled. In C, a linkage name is only an alias, such as __GI___libc_malloc. */
static char *demangled_name(Dwarf_Die *die) {
        const char *linkage = string_attribute(die, DW_AT_linkage_name);

        return linkage && (g_str_has_prefix(linkage, "_Z") || g_str_has_prefix(linkage, "_R") ||
                           !string_attribute(die, DW_AT_name)) ?
                       symbol_display_name(linkage) :
                       NULL;
}

static const char *scope_name(Dwarf_Die *scope, const char *inner) {
        return string_attribute(scope, DW_AT_name)          ?:
                       dwarf_tag(scope) == DW_TAG_namespace ? "(anonymous namespace)" :
               g_str_has_prefix(inner, "operator()")        ? "{lambda}" :
                                                              "{unnamed type}";
}

/* gcc gives no mangled name to a lambda, nor to what is private to its file. */
static char *qualify(Dwarf_Die die, const char *plain) {
        GString *name = g_string_new(plain);

        for (unsigned i = 0; i < STEPS_MAX; i++) {
                die = declaration_of(die);
                if (!find_parent(&die, &die))
                        break;
                if (dwarf_tag(&die) == DW_TAG_lexical_block)
                        continue;

                g_autofree char *whole = dwarf_tag(&die) == DW_TAG_subprogram ? demangled_name(&die) : NULL;
                const char *outer = whole ?: scope_name(&die, name->str);
                g_string_prepend(g_string_prepend(name, "::"), outer);
                if (whole)
                        break;
        }
        return g_string_free(name, false);
}

char *function_name(Dwarf_Die *unit, Dwarf_Die *die) {
        const char *plain = string_attribute(die, DW_AT_name);

        return demangled_name(die) ?: plain && is_cplusplus(unit) ? qualify(*die, plain) : g_strdup(plain);
}
