# How a task waits for the server. Blocking the thread gives the lowest latency, so a short wait does that. A long wait
# sleeps, so that other tasks and Julia's event loop can run, unless the caller has ruled out task switches.

# The longest that a thread blocks at a time, and so the longest that Ctrl-C goes unnoticed.
const BLOCK_MILLISECONDS = 20

const NO_TASK_SWITCHES = :inferry_no_task_switches

"""
Runs `body()` so that its requests block the thread and never switch to another task. Code that holds one of the
runtime's locks needs this, because a task switch there can deadlock.
"""
without_task_switches(body) = task_local_storage(body, NO_TASK_SWITCHES, true)

may_switch_tasks() = !GC.in_finalizer() && !haskey(task_local_storage(), NO_TASK_SWITCHES)

monotonic_seconds() = time_ns() / 1e9

"Waits a little for a request that has made no progress for `idle_seconds`."
function await_request(connection::Connection, idle_seconds::Float64)
    longest = BLOCK_MILLISECONDS / 1000
    is_thread_wanted = idle_seconds >= longest || !isempty(Base.workqueue_for(Threads.threadid()))
    if is_thread_wanted && may_switch_tasks()
        # The event loop does not watch libcurl's sockets. Sleeping for a share of the wait so far bounds the delay.
        sleep(min(idle_seconds / 32, longest))
    else
        poll_request(connection, BLOCK_MILLISECONDS)
    end
    return nothing
end

function pause(seconds::Float64)
    may_switch_tasks() && return sleep(seconds)
    deadline = monotonic_seconds() + seconds
    while monotonic_seconds() < deadline
        @ccall gc_safe = true uv_sleep(BLOCK_MILLISECONDS::Cuint)::Cvoid
    end
    return nothing
end
