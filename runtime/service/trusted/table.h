/* What the files in this folder share: the table that the image builder made. */
#ifndef SERVICE_TRUSTED_TABLE_H
#define SERVICE_TRUSTED_TABLE_H

#include "trusted/trusted.h"

#define NAMES ((const char *)BOOT->trusted.names.address)

extern const struct file_system trusted_file_system;
extern const struct file_operations trusted_file_operations, trusted_folder_operations;

static inline const struct mb_trusted_node *parent_of(const struct mb_trusted_node *node)
{
	return &NODES[node->parent];
}

static inline uint64_t inode_of(const struct mb_trusted_node *node)
{
	return node - NODES + 1;
}

/* As in a mode, or zero if the table does not say. */
static inline uint32_t type_of(const struct mb_trusted_node *node)
{
	switch (node->kind) {
	case MB_NODE_KIND_PASSAGE:
	case MB_NODE_KIND_FOLDER:
	case MB_NODE_KIND_PROTECTED:
		return S_IFDIR;
	case MB_NODE_KIND_FILE:
		return S_IFREG;
	case MB_NODE_KIND_LINK:
		return S_IFLNK;
	default:
		return 0;
	}
}

_Noreturn static inline void end_tampered(const struct mb_trusted_node *node)
{
	end_box(MB_ENDING_TAMPERED, node - NODES);
}

/* For an error of the OS's. If it could withhold a file, it could change what the program does. */
static inline void require_served(const struct mb_trusted_node *node, int64_t result)
{
	if (result == -ENOENT || result == -ENOTDIR || result == -EISDIR || result == -ELOOP)
		end_tampered(node);
	if (result < 0)
		end_box(MB_ENDING_WITHHELD, node - NODES);
}

#endif
