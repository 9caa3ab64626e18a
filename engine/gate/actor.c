#include "engine/gate/core.h"

#include <fcntl.h>

#include "engine/base/file.h"

/* Who logged in, which survives su and sudo. The kernel gives 2^32 - 1 where nobody did. */
static int64_t login_uid_of(pid_t process)
{
    OWNED_MEMORY char *path = text_format("/proc/%d/loginuid", process);
    OWNED_BUFFER struct buffer text = {0};
    struct error error;
    int64_t uid;
    bool known = file_read(AT_FDCWD, path, 32, &text, &error) &&
                 number_parse(text.data, &uid, &error);
    return known && uid != UINT32_MAX ? uid : -1;
}

void actor_from_process(struct actor *actor, uid_t uid, pid_t process)
{
    free(actor->by);
    *actor = (struct actor){text_format("operator:%s", user_label(uid).text), uid,
                            login_uid_of(process)};
}

void actor_set(struct actor *actor, const char *by, const struct actor *behind)
{
    text_replace(&actor->by, by);
    actor->uid = behind->uid;
    actor->login_uid = behind->login_uid;
}

void remark_set(struct remark *remark, const struct actor *actor, const char *message)
{
    actor_set(&remark->actor, actor->by, actor);
    text_replace(&remark->message, message && *message ? message : NULL);
    strings_free(&remark->paths);
}
