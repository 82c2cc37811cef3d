#include "client/volume/metadata.h"

namespace rdmafs::client {

Metadata::View Metadata::view(const Inode& inode) const {
  const auto writer = writers_.find(inode.id());
  if (writer && !writer->idle()) return {writer->attributes(), Duration::zero()};
  return {inode.attributes(), inode.time_to_live(), true};
}

Task<Result<>> Metadata::refresh(InodeRef inode) {
  const auto writer = writers_.find(inode->id());
  if (writer && !writer->knows_mtime()) co_await writer->drain();
  if (inode->gone() || inode->time_to_live() > Duration::zero()) co_return {};
  const auto held = co_await context_.delegations.confirm(inode->id());
  if (held != nullptr) co_return {};
  co_return co_await reload(inode);
}

Task<Result<>> Metadata::complete(InodeRef found) {
  constexpr Duration kPatience = 1s;
  if (!found->is_behind_junction() || found->time_to_live() > Duration::zero()) co_return {};
  if (!context_.home(found->id()).is_up()) co_return fail(EHOSTDOWN);
  auto refreshing = refresh(std::move(found));
  const auto fresh = co_await within(context_.loop, kPatience, std::move(refreshing));
  co_return fresh.value_or(fail(EHOSTDOWN));
}

Task<Result<>> Metadata::reload(InodeRef inode) {
  const fs::GetAttributes::Request request{inode->id(), context_.delegations.are_wanted()};
  const Delegations::Ticket ticket = context_.delegations.ticket(inode->id());
  const auto attributes = co_await context_.home(inode->id()).call<fs::GetAttributes>(request);
  if (attributes.code() == ESTALE && inode->is_behind_junction()) {
    context_.loop.log().warn(
        "group {} lacks the subvolume with inode number {}; unless it was removed, run `rdmafs "
        "fsck`",
        fs::home_of(inode->id()), fs::number(inode->id()));
  }
  if (!attributes) co_return propagate(attributes);
  inode->update(*attributes, context_.loop.now());
  inode->revalidate();
  if (attributes->delegated) context_.delegations.accept(ticket, inode);
  co_return {};
}

Task<Result<>> Metadata::set(InodeRef inode, fs::AttributeChanges changes, FileRef through,
                             bool drops_set_id) {
  const auto writer = writers_.of(inode);
  if (writer->defer(changes)) co_return {};
  const Writer::Cursor cursor = through ? through->cursor : writer->cursor();
  const Range everything;
  const fs::SetAttributes::Request request{inode->id(), changes, drops_set_id};
  const auto done = co_await writer->change<fs::SetAttributes>(cursor, everything, request);
  co_return without_value(done);
}

Task<Result<>> Metadata::sync(InodeRef inode) {
  if (inode->gone()) co_return {};
  const auto writer = writers_.of(inode);
  Writer::Cursor cursor = writer->cursor();
  co_return co_await writer->sync(&cursor, false);
}

template <class Rpc>
Task<Result<Buffer>> Metadata::read_value(InodeRef inode, std::string key,
                                          typename Rpc::Request request) {
  Delegations& delegations = context_.delegations;
  const auto held = co_await delegations.confirm(inode->id());
  if (const auto* known = held != nullptr && held->learnt ? held->learnt->find_value(key) : nullptr)
    co_return *known;
  const Delegations::Stamp stamp = delegations.stamp(*inode);
  const auto reply = co_await context_.home(inode->id()).call<Rpc>(std::move(request));
  auto value = reply ? Result<Buffer>(reply->payload) : propagate(reply);
  if (Delegation* still = delegations.unchanged(*inode, stamp))
    delegations.learnt(*still).learn_value(key, value);
  co_return value;
}

Task<Result<std::string>> Metadata::read_link(InodeRef inode) {
  const fs::ReadLink::Request request{inode->id()};
  const std::string key = "target";
  const auto target = co_await read_value<fs::ReadLink>(inode, key, request);
  if (!target) co_return propagate(target);
  co_return std::string(target->view());
}

Task<Result<Buffer>> Metadata::get_xattr(InodeRef inode, std::optional<std::string> name) {
  // The kernel asks for the capabilities before every write, only in order to clear them, and the
  // brick's kernel does that as well. So for those, even old attributes will do.
  const uint8_t wanted = name ? fs::xattr_kind(*name) : UINT8_MAX;
  bool known = inode->time_to_live() > Duration::zero() || wanted == fs::kCapability;
  if (!known) {
    const auto held = co_await context_.delegations.confirm(inode->id());
    known = held != nullptr;
  }
  if (inode->gone() || (known && (inode->attributes().xattr_kinds & wanted) == 0)) {
    co_return name ? Result<Buffer>(fail(ENODATA)) : Buffer();
  }
  const std::string key = name ? "xattr " + *name : "xattrs";
  const fs::GetXattr::Request request{inode->id(), std::move(name)};
  auto value = co_await read_value<fs::GetXattr>(inode, key, request);
  // The kernel takes any other errno for an ACL as a refusal, and a brick of release 1 gives this.
  if (value.code() == EOPNOTSUPP && wanted < fs::kOtherXattr) co_return fail(ENODATA);
  co_return value;
}

Task<Result<>> Metadata::set_xattr(InodeRef inode, std::string name, Buffer value,
                                   fs::SetXattr::Mode mode) {
  const auto writer = writers_.of(inode);
  const Writer::Cursor cursor = writer->cursor();
  const Range everything;
  const fs::SetXattr::Request request{
      .file = inode->id(), .name = std::move(name), .mode = mode, .payload = std::move(value)};
  const auto done = co_await writer->change<fs::SetXattr>(cursor, everything, request);
  co_return without_value(done);
}

Task<Result<>> Metadata::set_flags(InodeRef inode, uint8_t flags) {
  const auto writer = writers_.of(inode);
  const Writer::Cursor cursor = writer->cursor();
  const Range everything;
  const fs::SetFlags::Request request{inode->id(), flags};
  const auto done = co_await writer->change<fs::SetFlags>(cursor, everything, request);
  co_return without_value(done);
}

Task<Result<fs::GetSpace::Reply>> Metadata::space(FileId file) {
  return context_.home(file).call<fs::GetSpace>({.file = file});
}

}  // namespace rdmafs::client
