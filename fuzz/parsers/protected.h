/* What the files of the target `protected` share. */
#ifndef FUZZ_PARSERS_PROTECTED_H
#define FUZZ_PARSERS_PROTECTED_H

#include "box.h"

/* protected_disk.c: a part is a file's number and size, an offset in it, and the bytes there. */
void disk_take_part(struct input part);

/* protected_keys.c: the first two bytes of each of the anchor's two hashes. */
void keys_take_anchor(struct input *input);

#endif
