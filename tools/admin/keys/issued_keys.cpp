#include "tools/admin/keys/issued_keys.h"

#include "fs/options/option_table.h"
#include "tools/admin/tree_session.h"

namespace rdmafs::tools {
namespace {

Result<fs::FileId> find_scope(Admin& admin, const fs::VolumeAddress& volume) {
  if (volume.subdirectory.empty()) return fs::FileId::kNone;
  TreeSession tree(admin, volume);
  if (auto opened = tree.open_tree(); !opened) return propagate(opened);
  const auto name = tree.last_name();
  const auto found = name ? tree.call<fs::Lookup>(0, {*name}) : propagate(name);
  const auto subvolume =
      found ? tree.subvolume_at(fs::home_of(found->id), found->id) : propagate(found);
  if (!subvolume) return propagate(subvolume, "cannot issue a key for " + tree.path());
  return subvolume->root;
}

bool has_name(const fs::IssuedKey& key, std::string_view name) {
  return fs::folded(key.name) == fs::folded(name);
}

Result<> check_may_add(const Survey& survey, fs::KeyTable table, const fs::IssuedKey& key) {
  if (auto able = check_has_level_2(survey.definition, "issuing keys"); !able) return able;
  for (const Survey::Brick& brick : survey.bricks) {
    if (brick.report && brick.report->greeting.news.next_key == key.volume_key &&
        table.volume_key != key.volume_key)
      return fail(EBUSY, "the rotation to this volume key is not finished; run that again first");
  }
  for (const fs::IssuedKey& other : table.issued) {
    if (has_name(other, key.name) && other.volume_key == key.volume_key) {
      return fail(EEXIST, "there is a key '{}' already; revoke it, or choose another name",
                  other.name);
    }
  }
  table.issued.push_back(key);
  return table.check();
}

}  // namespace

const Token& own_volume_key(const Admin& admin) {
  return admin.network().keys.current().identity().volume_key;
}

Result<> check_has_level_2(const fs::Definition& definition, std::string_view feature) {
  if (definition.level >= 2) return {};
  return fail(EOPNOTSUPP, "{} needs level 2; see `rdmafs volume upgrade --help`", feature);
}

Result<Survey> issue_key(Admin& admin, const fs::VolumeAddress& volume, fs::IssuedKey wanted,
                         const SaveKey& save) {
  auto seen = admin.survey(volume);
  if (!seen) return seen;
  const auto scope = find_scope(admin, volume);
  if (!scope) return propagate(scope);
  wanted.id = admin.loop().token();
  wanted.volume_key = own_volume_key(admin);
  wanted.scope = *scope;
  Result<> ready = check_may_add(*seen, seen->definition.keys, wanted);
  if (ready) ready = save(admin.network().keys.current().derive({wanted.volume_key, wanted.id}));
  if (!ready) return propagate(ready);
  return admin.redefine(volume, [&](const Survey& survey, fs::Definition& definition) -> Result<> {
    if (definition.keys.find(wanted.id) != nullptr) return {};
    auto allowed = check_may_add(survey, definition.keys, wanted);
    if (allowed) definition.keys.issued.push_back(wanted);
    return allowed;
  });
}

Result<Survey> revoke_key(Admin& admin, const fs::VolumeAddress& volume, std::string_view name) {
  bool was_listed = false;
  const auto remove = [&](const Survey& /*survey*/, fs::Definition& definition) -> Result<> {
    const auto is_named = [&](const fs::IssuedKey& key) { return has_name(key, name); };
    was_listed |= std::erase_if(definition.keys.issued, is_named) > 0;
    if (was_listed) return {};
    return fail(ENOENT, "the volume has no key '{}'; `rdmafs key list` shows them", name);
  };
  return admin.redefine_patiently(volume, remove);
}

Result<std::vector<KeyReport>> list_keys(Admin& admin, const fs::VolumeAddress& volume) {
  const auto survey = admin.survey(volume);
  if (!survey) return propagate(survey);
  const std::vector<fs::IssuedKey>& keys = survey->definition.keys.issued;
  TreeSession tree(admin, volume);
  const bool knows_paths = !keys.empty() && tree.open() && tree.is_up(0);
  std::vector<KeyReport> reports;
  for (const fs::IssuedKey& key : keys) {
    reports.push_back({key, "/", key.volume_key != own_volume_key(admin)});
    if (key.scope == fs::FileId::kNone) continue;
    const auto subvolume = knows_paths ? tree.subvolume_at(0, key.scope) : fail(EHOSTDOWN);
    reports.back().path = subvolume ? subvolume->path : "";
  }
  std::ranges::sort(reports, {}, [](const KeyReport& one) {
    return std::pair(fs::folded(one.name), one.is_outdated);
  });
  return reports;
}

}  // namespace rdmafs::tools
