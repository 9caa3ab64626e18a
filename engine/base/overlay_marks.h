/* The marks by which a layer of a rootless overlay hides what is below it. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define OPAQUE_MARK "user.overlay.opaque"

static inline bool is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

static inline bool folder_is_opaque(int folder)
{
    char mark;
    return fgetxattr(folder, OPAQUE_MARK, &mark, 1) == 1 && mark == 'y';
}

/* Can this open folder's file system hold them? */
static inline bool folder_has_xattrs(int folder)
{
    return fsetxattr(folder, "user.signoff", "", 0, 0) == 0 &&
           fremovexattr(folder, "user.signoff") == 0;
}
