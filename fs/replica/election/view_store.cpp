#include "fs/replica/election/view_store.h"

#include <sstream>

namespace rdmafs::fs {
namespace {

/// A group that has had mirrors before starts afresh, under another key.
std::string key_name(const Definition& definition, GroupIndex group) {
  const Term base = group < definition.groups.size() ? definition.groups[group].base_term : 0;
  return fmt::format("rdmafs/{}/{}{}", to_hex(definition.id), group,
                     base == 0 ? "" : fmt::format("-{}", base));
}

/// One line, in one spelling, since etcd compares the bytes.
std::string view_text(const GroupView& view) {
  std::string text = fmt::format("format 1 epoch {} tenure {} primary {} in_sync", view.epoch,
                                 view.term, to_hex(view.primary));
  for (const Token& member : view.in_sync) text += " " + to_hex(member);
  return text;
}

Result<GroupView> parse_view(const EtcdKey::Value& text) {
  GroupView view;
  if (!text) return view;
  std::istringstream words(*text);
  std::string word;
  words >> word >> word >> word >> view.epoch >> word >> view.term >> word >> word;
  view.primary = token_from_hex(word).value_or(Token());
  for (words >> word; words >> word;)
    view.in_sync.push_back(token_from_hex(word).value_or(Token()));
  if (view.epoch != 0 && view_text(view) == *text) return view;
  return fail(EBADMSG,
              "the group's key in etcd is damaged, or from a later release; upgrade this brick, or "
              "delete the key");
}

Task<Result<GroupView>> parse_answer(Task<Result<EtcdKey::Value>> call) {
  const auto answer = co_await call;
  co_return answer ? parse_view(*answer) : propagate(answer);
}

}  // namespace

ViewStore::ViewStore(Loop& loop, const OpenEtcdKey& open_key, const Definition& definition,
                     GroupIndex group)
    : key_(open_key(loop, key_name(definition, group))) {}

void ViewStore::configure(const Definition& definition, const Options& options) {
  access_ = {definition.etcd, options.etcd_ca_file, options.etcd_cert_file, options.etcd_key_file,
             options.etcd_credentials_file};
}

Task<Result<GroupView>> ViewStore::read() { return parse_answer(key_->read(access_)); }

Task<Result<GroupView>> ViewStore::swap(const GroupView& expected, const GroupView& wanted) {
  const auto before = expected.epoch == 0 ? EtcdKey::Value() : view_text(expected);
  return parse_answer(key_->swap(access_, before, view_text(wanted)));
}

}  // namespace rdmafs::fs
