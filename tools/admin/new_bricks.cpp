#include "tools/admin/new_bricks.h"

#include <algorithm>

namespace rdmafs::tools {

Result<std::vector<Candidate>> meet(Admin& admin, const std::vector<Address>& addresses) {
  std::vector<Candidate> candidates;
  for (const Address& address : addresses) {
    auto report = admin.describe(address);
    if (!report) return propagate(report);
    candidates.push_back({{report->greeting.brick, address}, std::move(*report)});
  }
  return candidates;
}

Result<> check_blank(const Candidate& brick, bool may_hold_files) {
  const std::string name = brick.member.address.text();
  if (const auto& volume = brick.report.greeting.definition) {
    return fail(EEXIST,
                "the brick at {} belongs to the volume '{}'; use one that was started on an empty "
                "directory, without --volume",
                name, volume->name);
  }
  if (!brick.report.space)
    return fail(EIO, "the disk of the brick at {} does not answer; check it", name);
  if (!brick.report.holds_files || may_hold_files) return {};
  return fail(ENOTEMPTY,
              "the brick at {} holds files, which only a volume's first brick may; empty {}", name,
              brick.report.directory);
}

Result<> check_level(const Candidate& brick, fs::Level level) {
  const fs::Greeting& greeting = brick.report.greeting;
  if (greeting.newest_level >= level) return {};
  return fail(EPROTONOSUPPORT,
              "the brick at {} runs rdmafs {}, which does not know level {}; upgrade it",
              brick.member.address.text(), greeting.version, level);
}

Result<> check_may_join(const Candidate& brick, const fs::Definition& definition) {
  const auto blank = check_blank(brick, false);
  return blank ? check_level(brick, definition.level) : blank;
}

void record_first_address(const Survey& survey, fs::Definition& definition) {
  fs::Member& first = definition.groups.front().members.front();
  if (first.address.host.empty()) first.address = survey.bricks.front().member.address;
}

Result<> check_has_no_password(const std::vector<std::string>& urls) {
  if (std::ranges::all_of(urls, [](const auto& url) { return fs::without_password(url) == url; }))
    return {};
  return fail(EINVAL,
              "a URL of etcd must hold no user or password; put USER:PASSWORD in a file on each "
              "brick, and name that with -o etcd.credentials-file");
}

Result<> check_etcd(Admin& admin, const std::vector<Candidate>& bricks,
                    const std::vector<std::string>& urls) {
  const auto asked = std::ranges::find_if(
      bricks, [](const Candidate& brick) { return brick.report.greeting.newest_level > 1; });
  if (urls.size() < 2 || asked == bricks.end()) return {};
  if (auto sound = fs::check_etcd_urls(urls); !sound) return sound;
  return without_value(admin.ask<fs::CheckEtcd>(asked->member, {urls}));
}

Result<> check_reach(const fs::Definition& definition) {
  const auto is_loopback = [](const fs::Member& member) {
    const std::string& host = member.address.host;
    return host == "localhost" || host == "::1" || host.starts_with("127.");
  };
  const std::vector<fs::Member> members = definition.bricks();
  const auto local = std::ranges::find_if(members, is_loopback);
  if (local == members.end() || std::ranges::all_of(members, is_loopback)) return {};
  return fail(EINVAL, "other hosts cannot reach a brick at {}; name it as they would",
              local->address.text());
}

}  // namespace rdmafs::tools
