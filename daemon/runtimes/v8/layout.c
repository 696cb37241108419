#include "daemon/runtimes/v8/layout.h"

#define MAJOR "_ZN2v88internal7Version6major_E"
#define MINOR "_ZN2v88internal7Version6minor_E"

const char *const v8_symbols[] = {
        MAJOR,
        MINOR,
        "v8dbg_TaggedSize",
        "v8dbg_CodeKindBaseline",
        "v8dbg_class_Code__instruction_start__*",
        "v8dbg_class_InstructionStream__instruction_start__*",
        "v8dbg_class_JSFunction__shared__*",
        "v8dbg_frametype_*",
        "v8dbg_type_Code__*",
        "v8dbg_type_DebugInfo__*",
        "v8dbg_type_InstructionStream__*",
        "v8dbg_type_JSFunction__*",
        "v8dbg_type_ScopeInfo__*",
        "v8dbg_type_Script__*",
        "v8dbg_type_SharedFunctionInfo__*",
        NULL,
};

/* A branch of V8 keeps its layout, since Node.js takes only fixes from later ones. */
typedef struct Version {
        uint32_t major, minor;
        V8Layout layout;
} Version;

#define UNTIL_12                                                                                            \
        .position_flag_bits = 1, .scope_flags = 12, .scope_locals = 32, .function_scope = 2,                \
        .module_scope = 3

#define FROM_13                                                                                             \
        .shared_shift = 8, .deopt_shift = 1, .wraps_shared = true, .scope_flags = 8, .scope_position = 32,  \
        .scope_locals = 48, .function_scope = 4, .module_scope = 5, .module_scope_padding = 1,              \
        .code_deopt_data = 8, .code_positions = 16, .code_start = 40, .code_flags = 52, .code_size = 56,    \
        .page_metadata = 8, .area_start = 72, .area_end = 56

static const Version versions[] = {
        /* Node.js 18, whose Code objects hold their instructions */
        { 10,
          2,
          { UNTIL_12, .function_code = 48, .code_deopt_data = 16, .code_positions = 24, .code_size = 40,
            .code_flags = 48, .page_flags = 8, .page_executable_bit = 0, .area_start = 24,
            .area_end = 32 } },
        /* Node.js 20 */
        { 11,
          3,
          { UNTIL_12, .function_code = 48, .code_deopt_data = 16, .code_positions = 24, .code_start = 40,
            .code_flags = 48, .code_size = 56, .page_flags = 8, .page_executable_bit = 21, .area_start = 24,
            .area_end = 32 } },
        /* Node.js 22 */
        { 12,
          4,
          { UNTIL_12, .function_code = 24, .code_deopt_data = 8, .code_positions = 16, .code_start = 40,
            .code_flags = 48, .code_size = 52, .page_flags = 0, .page_executable_bit = 18, .area_start = 32,
            .area_end = 40, .module_scope_padding = 1 } },
        /* Node.js 24 */
        { 13, 6, { FROM_13, .position_flag_bits = 1, .page_flags = 0, .page_executable_bit = 21 } },
        /* Node.js 26 */
        { 14,
          6,
          { FROM_13, .position_flag_bits = 2, .has_flags_in_metadata = true, .page_flags = 88,
            .page_executable_bit = 4 } },
};

typedef struct Constants {
        const Exports *exports;
        const char *missing;
} Constants;

static uint16_t constant(Constants *constants, const char *name) {
        const Export *export = exports_find(constants->exports, name);

        if (export && export->value <= UINT16_MAX)
                return export->value;
        constants->missing = name;
        return 0;
}

/* A frame that is not JavaScript has its type in the place of a context, tagged like a small integer. */
static uint16_t marker(Constants *constants, const char *name) {
        return constant(constants, name) << 1;
}

static void add_constants(Constants *constants, V8Layout *layout) {
        layout->function_type = constant(constants, "v8dbg_type_JSFunction__JS_FUNCTION_TYPE");
        layout->shared_type =
                constant(constants, "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
        layout->script_type = constant(constants, "v8dbg_type_Script__SCRIPT_TYPE");
        layout->scope_type = constant(constants, "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE");
        layout->debug_info_type = constant(constants, "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE");
        layout->code_type = constant(constants, "v8dbg_type_Code__CODE_TYPE");
        layout->function_shared = constant(constants, "v8dbg_class_JSFunction__shared__SharedFunctionInfo");
        layout->baseline_kind = constant(constants, "v8dbg_CodeKindBaseline");
        layout->entry_frame = marker(constants, "v8dbg_frametype_EntryFrame");
        layout->construct_entry_frame = marker(constants, "v8dbg_frametype_ConstructEntryFrame");
        layout->wasm_frame = marker(constants, "v8dbg_frametype_WasmFrame");

        if (layout->code_start == 0) {
                layout->instructions_type = layout->code_type;
                layout->instructions_header =
                        constant(constants, "v8dbg_class_Code__instruction_start__uintptr_t");
                return;
        }
        layout->instructions_type =
                constant(constants, "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE");
        layout->instructions_header =
                constant(constants, "v8dbg_class_InstructionStream__instruction_start__uintptr_t");
        layout->regexp_frame = marker(constants, "v8dbg_frametype_IrregexpFrame");
}

int v8_layout_find(const Exports *exports, V8Layout *ret, Error *error) {
        Constants constants = { exports };
        unsigned major = constant(&constants, MAJOR), minor = constant(&constants, MINOR);

        FOREACH_ARRAY (version, versions, G_N_ELEMENTS(versions)) {
                V8Layout layout = version->layout;

                if (version->major != major || version->minor != minor)
                        continue;

                unsigned tagged_size = constant(&constants, "v8dbg_TaggedSize");
                add_constants(&constants, &layout);
                if (constants.missing)
                        return error_set(error, -ENOTSUP, "its V8 %u.%u does not export %s", major, minor,
                                         constants.missing);
                if (tagged_size != sizeof(uint64_t))
                        return error_set(error, -ENOTSUP, "its V8 %u.%u has 32-bit or compressed pointers",
                                         major, minor);
                *ret = layout;
                return 0;
        }
        return error_set(error, -ENOTSUP,
                         "V8 %u.%u is not known, only that of Node.js 18, 20, 22, 24 and 26", major, minor);
}
