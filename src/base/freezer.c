#include "base/freezer.h"

#include <string.h>

#include "base/cgroup.h"
#include "base/system_file.h"
#include "base/text.h"

/* The state is THAWED, FREEZING or FROZEN, and takes the ancestors' into account. */
static bool v1_holds(const struct cgroup *cgroup)
{
    struct system_file state;
    system_file_read(&state, "%s/freezer.state", cgroup->folder);
    return text_starts_with(state.text, "FREEZING") || text_starts_with(state.text, "FROZEN");
}

/* cgroup.events covers ancestors out of sight, but only once the last task has stopped, and one may
 * be held up in the kernel. cgroup.freeze has the request, at the level that made it. */
static bool v2_holds(const struct cgroup *cgroup)
{
    struct system_file file;
    uint64_t frozen = 0;
    system_file_read(&file, "%s/cgroup.events", cgroup->folder);
    number_after(file.text, "frozen", &frozen);
    for (int size = (int)strlen(cgroup->folder); !frozen && size > 0;
         size = cgroup_level_above(cgroup, size)) {
        system_file_read(&file, "%.*s/cgroup.freeze", size, cgroup->folder);
        number_at(file.text, 0, &frozen);
    }
    return frozen;
}

/* A host may have both freezers. */
bool freezer_holds(const char *root, pid_t pid)
{
    struct cgroup cgroup;
    cgroup_find(&cgroup, root, pid, "freezer");
    if (!cgroup.is_v2) {
        if (cgroup.folder[0] && v1_holds(&cgroup))
            return true;
        cgroup_find(&cgroup, root, pid, NULL);
    }
    return cgroup.folder[0] && v2_holds(&cgroup);
}
