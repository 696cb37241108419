/* Where the kernel's BPF programs lie, and what they are called. */
#pragma once

#include "daemon/sample/sample.h"

typedef struct BpfPrograms BpfPrograms;

BpfPrograms *bpf_programs_new(void);
void bpf_programs_free(BpfPrograms *programs);

/* Those that are loaded now, as far as the kernel will tell. names is by address. Can block. */
BpfPrograms *bpf_programs_list(GHashTable *names);
/* Takes over those of listed that lie where nothing is known, and frees the rest. */
void bpf_programs_absorb(BpfPrograms *programs, BpfPrograms *listed);

/* Replaces whatever lay there before. */
void bpf_programs_add(BpfPrograms *programs, uint64_t address, uint64_t size, const char *name, nsec_t time);
void bpf_programs_remove(BpfPrograms *programs, uint64_t address, nsec_t time);

/* The one that lay there at that time. */
const Frame *bpf_programs_find(const BpfPrograms *programs, uint64_t address, nsec_t time);
