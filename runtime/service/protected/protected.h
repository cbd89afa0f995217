/* Protected folders, as the rest of the runtime sees them. docs/protected-files.md has the design.
 */
#ifndef SERVICE_PROTECTED_H
#define SERVICE_PROTECTED_H

#include "files/place.h"

extern const struct file_system protected_file_system;

/* Opens or creates every protected folder, or ends the box with the reason why not. */
void protected_begin(void);
void protected_sync(void);
/* Commits them all. It ends the box if that fails. */
void protected_end(void);

/* For the walk along a path. A folder in memory that stands for a node is a top too. */
struct object *protected_top(const struct mb_trusted_node *node);
/* NULL unless it is such a top. */
const struct mb_trusted_node *protected_node(const struct object *object);
/* Gives NULL for a name that is missing, and for `..` at the top. */
int64_t protected_lookup(struct object *folder, const char *name, size_t size,
			 struct object **found);
bool protected_is_folder(const struct object *object);
/* The size of a link's target, or -EINVAL. */
int64_t protected_target(struct object *object, struct path_buffer *target);

#endif
