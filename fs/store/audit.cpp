#include "fs/store/audit.h"

#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {
namespace {

Result<> examine(FileTable& files, const File& directory, bool repair, Audit::Entry& entry) {
  const auto file = directory->find(entry.name);
  const auto attributes = file ? file->attributes() : Result<Attributes>(propagate(file));
  const auto id = attributes ? files.labels().read(*file) : Result<FileId>(propagate(attributes));
  if (!id) return propagate(id);
  entry.is_directory = S_ISDIR(attributes->mode);
  entry.id = *id;
  if (*id == FileId::kNone) return {};
  // A file that is being deleted leaves the index too.
  entry.unindexed =
      !files.is_indexed(*id, *file) && file->attributes().value_or(Attributes()).links > 0;
  if (entry.unindexed && repair) {
    const auto found = files.find(directory, entry.name);
    if (!found) return propagate(found);
    entry.id = found->id;
  }
  if (!S_ISREG(attributes->mode)) return {};
  auto layout = read_layout(*file, entry.id);
  if (!layout) return propagate(layout);
  entry.layout = std::move(*layout);
  if (entry.layout || attributes->size <= kStripeUnit) return {};
  const auto opened = files.open(entry.id);
  return opened ? check_never_striped(*opened->local) : Result<>();
}

}  // namespace

Result<Audit::Reply> audit(FileTable& files, Subvolumes& subvolumes,
                           const Audit::Request& request) {
  constexpr size_t kLongestEntry = 1024;
  const auto directory = files.open(request.directory);
  if (!directory) return propagate(directory);
  if (!(*directory)->is_directory()) return fail(ENOTDIR);
  if (request.repair && request.position == 0) {
    if (auto doubted = subvolumes.doubt(directory->id); !doubted) return propagate(doubted);
  }

  Audit::Reply reply;
  std::vector<Audit::Entry> entries;
  size_t bytes = 0;
  const auto listed = (*directory)->list(request.position, [&](const auto& local) {
    if (is_private(directory->id, local.name)) return true;
    Audit::Entry entry{local.name};
    const auto examined = examine(files, *directory, request.repair, entry);
    if (examined.code() == ENOENT || examined.code() == ESTALE) return true;
    if (!examined) entry.trouble = examined.error().text();
    bytes += encode(entries.emplace_back(std::move(entry))).size();
    if (bytes + kLongestEntry > Audit::kReplyBytes) reply.next = local.next;
    return !reply.next;
  });
  if (!listed) return fail(listed.code() == ENOENT ? ESTALE : listed.code());
  reply.payload = Buffer::copy_of(encode(entries));
  return reply;
}

}  // namespace rdmafs::fs
