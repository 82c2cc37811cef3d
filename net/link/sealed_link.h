#pragma once

#include "net/link/link.h"

namespace rdmafs {

/// Which end of a link this is.
enum class LinkEnd : uint8_t { kDialled, kAccepted };

/// Returns a link that encrypts and authenticates each frame, and sends it over `carrier`. A frame
/// that was changed, replayed or moved fails the link with EBADMSG, and is never delivered.
///
/// Both ends give the same secret, which must serve no other link. With no secret, the result is
/// the carrier itself.
///
/// Plain text never lies in the carrier's registered memory, and what arrives there is copied
/// before it is checked. Nothing is compressed, since the sizes would then betray the contents.
LinkPtr seal(Loop& loop, LinkPtr carrier, const std::optional<Secret>& secret, LinkEnd end);

}  // namespace rdmafs
