#pragma once

#include "net/base/result.h"

// The failures that are steps of the file protocol, rather than errors. Test for one with
// Result::is(). The wire has only errnos, so each travels as an errno that no local disk returns.

namespace rdmafs::fs {

/// The brick is not the primary in the request's term, has stopped being it, or has too few copies
/// in sync for a change. The request may have run. The client sends it again, to whoever serves.
inline constexpr ProtocolOutcome kNotServing{"the brick does not serve its group now"};

/// The home cannot reach another group that the request needs, or is frozen, and the client should
/// ask again. The home does not wait itself, or such requests would take up the slots of those that
/// it can serve.
inline constexpr ProtocolOutcome kGroupAway{"a group that the request needs is away"};

/// The request has an old generation of the layout, or takes a striped file for a plain one. The
/// client fetches the layout, and tries again.
inline constexpr ProtocolOutcome kStaleLayout{"the file's layout has changed"};

/// Some file has, or may have had, the id in a Create. The client tries another.
inline constexpr ProtocolOutcome kIdTaken{"the file id has been used"};

/// A change with `drops_set_id` has met a file with set-id bits, and has changed nothing.
/// FileService clears the bits and tries again, so this outcome never leaves the brick.
inline constexpr ProtocolOutcome kHasSetId{"the file has set-id bits"};

/// A Rename has met another file under its new name than `replaced`, and has changed nothing.
/// FileService recalls that file's delegations and tries again, so this too stays in the brick.
inline constexpr ProtocolOutcome kOtherTarget{"the new name leads to another file"};

/// Turns an outcome into its errno, for a reply. Should a disk return one of those errnos after
/// all, it becomes EIO.
Error to_wire(Error error);
/// The reverse, for an error that came in a reply.
Error from_wire(Error error);

/// The error for a request that is `in_doubt`, when the handler cannot tell whether it has run.
inline Failure fail_in_doubt() {
  return fail(EIO, "the brick restarted, and cannot tell whether this change was made");
}

}  // namespace rdmafs::fs
