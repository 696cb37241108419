/* bpf-work SECONDS run|look-up: loads a BPF program and a map that are attached to nothing, prints a line
 * and waits for one, and then burns CPU in the program, or in look-ups of the map. */

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>

#include "burn.h"

#define N_MULTIPLICATIONS 2000

static int load_program(void) {
        static struct bpf_insn code[N_MULTIPLICATIONS + 2] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K,
                                                                 .imm = 3 } };

        for (int i = 1; i <= N_MULTIPLICATIONS; i++)
                code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_X };
        code[N_MULTIPLICATIONS + 1].code = BPF_JMP | BPF_EXIT;
        return bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "multiplies", "", code, N_MULTIPLICATIONS + 2,
                             NULL);
}

int main(int argc, char *argv[]) {
        static char packet[64], value[65536];
        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet),
                    .repeat = 1000);
        int program = load_program(),
            map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int), sizeof(value), 1, NULL), key = 0;

        if (program < 0 || map < 0 || puts("") < 0 || fflush(stdout) != 0 || getchar() < 0)
                return 1;

        if (strcmp(argv[2], "run") == 0)
                REPEAT_FOR(atof(argv[1]), 1, bpf_prog_test_run_opts(program, &run));
        else
                REPEAT_FOR(atof(argv[1]), 100, bpf_map_lookup_elem(map, &key, value));
        return 0;
}
