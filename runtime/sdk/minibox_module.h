/*
 * What a module can use. The header that `minibox module build` generates includes this one.
 *
 * From minibox.h: minibox_seal, minibox_unseal, minibox_quote, minibox_pcr_read and
 * minibox_pcr_extend. A bad pointer is a fault here, and not EFAULT.
 *
 * From the C library, declared by its usual headers:
 *   malloc calloc realloc free abort assert
 *   memcpy memmove memset memcmp memchr explicit_bzero strlen strnlen strcmp strncmp strchr strcpy
 */
#ifndef MINIBOX_SDK_MODULE_H
#define MINIBOX_SDK_MODULE_H

#define MINIBOX_IN_MODULE
#include <minibox.h>
#include <stdbool.h>
#include <stdint.h>

/* Fills memory with random bytes from the monitor. The host has no say in them. */
void minibox_random(void *bytes, size_t size);

#endif
