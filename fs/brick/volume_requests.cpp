// The part of FileService that answers administrators and other bricks.

#include "fs/brick/file_service.h"
#include "fs/brick/path_finder.h"
#include "fs/brick/scrub/mend_part.h"

namespace rdmafs::fs {

// ---- The trash and scrubbing

Task<Result<Empty>> FileService::handle(DropTrash, const Caller& /*caller*/,
                                        DropTrash::Request request) {
  return trash_.drop(std::move(request));
}

Task<Result<YieldTrash::Reply>> FileService::handle(YieldTrash, const Caller& /*caller*/,
                                                    YieldTrash::Request /*request*/) {
  const bool has_yielded = co_await trash_.give_way();
  co_return YieldTrash::Reply{has_yielded};
}

Task<bool> FileService::make_room(FileId file) {
  const bool has_yielded = co_await trash_.give_way();
  const GroupIndex home = home_of(owner_of(file));
  if (has_yielded || closed_ || !is_object(file) || home == store_.local().directory->group())
    co_return has_yielded;
  if (!coordinator_) start_coordinator();
  const YieldTrash::Request request;
  const auto reply = co_await coordinator_->groups().call<YieldTrash>(home, request);
  co_return reply && reply->has_yielded;
}

Task<bool> FileService::is_other_brick_short(bool in_any_group) {
  if (!coordinator_ || closed_) co_return false;
  co_return co_await coordinator_->is_other_brick_short(in_any_group);
}

Task<Result<Bytes>> FileService::handle(FindPaths, const Caller& /*caller*/,
                                        FindPaths::Request request) {
  const JunctionPath of_junction = std::bind_front(&FileService::junction_path, this);
  const auto paths = co_await find_paths(store_, std::move(request.files), of_junction);
  if (!paths) co_return propagate(paths);
  co_return Bytes{{}, Buffer::copy_of(encode(*paths))};
}

Task<Result<MendPart::Reply>> FileService::handle(MendPart, const Caller& /*caller*/,
                                                  MendPart::Request request) {
  return mend_part(store_, request);
}

// ---- The volume

Task<Result<Bytes>> FileService::handle(ListClients, const Caller& /*caller*/,
                                        ListClients::Request request) {
  co_return client_admin_.list(request);
}

Task<Result<Empty>> FileService::handle(Evict, const Caller& caller, Evict::Request request) {
  if (request.client == caller.peer.id()) co_return fail(EINVAL);
  const auto evicted = co_await client_admin_.evict(request.client);
  co_return as_reply(evicted);
}

Task<Result<FindSubvolume::Reply>> FileService::handle(FindSubvolume, const Caller& /*caller*/,
                                                       FindSubvolume::Request request) {
  if (home_of(request.file) != store_.local().directory->group()) co_return fail(EINVAL);
  co_return co_await confinement_.find(request);
}

Task<Result<FindSubvolume::Reply>> FileService::ask_home(FindSubvolume::Request request) {
  if (closed_) co_return fail(kNotServing);
  if (!coordinator_) start_coordinator();
  co_return co_await coordinator_->groups().call<FindSubvolume>(home_of(request.file), request);
}

Task<Result<GetSpace::Reply>> FileService::handle(GetSpace, const Caller& /*caller*/,
                                                  GetSpace::Request request) {
  Result<GetSpace::Reply> space;
  if (request.this_group || stripes_for() == nullptr) {
    auto own = co_await store_.read(request);
    space = std::move(own);
    if (space && request.this_group) space->is_busy = load_.is_busy();
  } else {
    const auto total = co_await coordinator_->groups().total_space();
    space = total;
  }
  if (!space || request.file == FileId::kNone || !store_.local().subvolumes.are_in_use())
    co_return space;
  const auto job = [&local = store_.local(), whole = *space, request] {
    return Result<GetSpace::Reply>(local.subvolumes.narrow(whole, request.file));
  };
  co_return co_await store_.run_read(job, request.file);
}

Task<Result<Redefine::Reply>> FileService::handle(Redefine, const Caller& /*caller*/,
                                                  Redefine::Request request) {
  auto wanted = decode_definition(request.payload.view());
  if (!wanted) co_return propagate(wanted);
  co_return co_await redefine(std::move(*wanted));
}

Task<Result<Redefine::Reply>> FileService::redefine(Definition wanted) {
  RangeLock::Guard guard(redefining_);
  co_await guard.wait();
  const BrickDirectory& directory = *store_.local().directory;
  const auto present = directory.definition();
  if (present->group_of(directory.id()) != 0) co_return fail(EINVAL);
  if (wanted.version != present->version) co_return fail(EAGAIN);
  wanted.version = std::max(present->version + 1, first_version_of(term_));
  const Adopt::Request adoption{{}, Buffer::copy_of(encode(wanted))};
  const auto adopted = co_await store_.change<Adopt>(adoption);
  if (!adopted) co_return propagate(adopted);
  follow_definition();
  redefined_();
  co_return Redefine::Reply{wanted.version};
}

Task<Result<CheckReshaped::Reply>> FileService::handle(CheckReshaped, const Caller& /*caller*/,
                                                       CheckReshaped::Request request) {
  const auto definition = store_.local().directory->definition();
  if (definition->version != request.version || !has_reshaped(*definition))
    co_return CheckReshaped::Reply();
  const Adopt::Request adoption{{}, Buffer::copy_of(encode(*definition))};
  const auto adopted = co_await store_.change<Adopt>(adoption);
  if (!adopted) co_return propagate(adopted);
  const auto confirmed = co_await store_.confirm();
  if (!confirmed) co_return propagate(confirmed);
  const bool is_current = definition == store_.local().directory->definition();
  co_return CheckReshaped::Reply{is_current && has_reshaped(*definition), term_};
}

// A client that has yet to come back from a hand-over needs the cached replies, which a brick that
// goes on alone drops. So may one that is pausing before it sends a change again.
bool FileService::has_reshaped(const Definition& definition) {
  constexpr Duration kLongestResend = 1500ms;
  const bool awaits_clients =
      clients_.in_grace() ||
      (last_put_off_ && store_.loop().now() < *last_put_off_ + kLongestResend);
  const Group& group = definition.groups[store_.local().directory->group()];
  if (group.is_changing() && (term_ <= group.base_term || !store_.has_changed_members() ||
                              (group.copies_to_be() == 1 && awaits_clients))) {
    return false;
  }
  // A subvolume that has been removed may have left files that are open, or in the trash.
  Store& local = store_.local();
  if (group.is_draining &&
      (!local.subvolumes.accounts().list().empty() || !local.open_files.orphans().empty())) {
    return false;
  }
  return definition.move_id == 0 || !is_home_ ||
         (coordinator_ && coordinator_->move().has_finished(definition.move_id));
}

}  // namespace rdmafs::fs
