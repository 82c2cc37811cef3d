#include "tools/admin/volume_words.h"

#include "fs/options/option_table.h"
#include "net/base/text.h"

namespace rdmafs::tools {

Result<> announce(const Result<>& outcome, const std::string& line) {
  if (outcome) fmt::print("{}\n", line);
  return outcome;
}

Result<> read_brick(const std::string& word, Address& address) {
  if (word.find('/') != word.npos) {
    return fail(EINVAL,
                "'{}' names a directory; start rdmafs-brick on that directory, and name the brick "
                "as HOST[:PORT]",
                word);
  }
  const auto parsed = Address::parse(trimmed(word));
  if (parsed) address = *parsed;
  return without_value(parsed);
}

std::vector<std::string> split_urls(std::string_view text) {
  std::vector<std::string> urls;
  while (!text.empty()) {
    const size_t end = std::min(text.find(','), text.size());
    const std::string url(trimmed(text.substr(0, end)));
    if (!url.empty()) urls.push_back(url.find("://") == url.npos ? "http://" + url : url);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return urls;
}

Result<> read_plan(const Words& words, VolumePlan& plan) {
  for (size_t n = 0; n < words.size(); ++n) {
    const std::string word = fs::folded(words[n]);
    const std::string value = n + 1 < words.size() ? words[n + 1] : "";
    if (word == "replica") {
      if (value.size() != 1 || value[0] < '1' || value[0] > '3')
        return fail(EINVAL, "replica cannot be '{}'; give 1, 2 or 3", value);
      plan.copies = words[++n][0] - '0';
    } else if (word == "transport") {
      const auto setting = fs::parse_volume_setting(word, value);
      if (!setting) return propagate(setting);
      plan.settings = {*setting};
      ++n;
    } else if (word == "stripe" || word == "disperse" || word == "arbiter" ||
               word == "redundancy") {
      return fail(EINVAL,
                  "there is no '{}'; large files are striped over all groups, and replica 2 or 3 "
                  "mirrors them",
                  word);
    } else if (word != "force" || n + 1 != words.size()) {
      if (auto read = read_brick(words[n], plan.bricks.emplace_back()); !read) return read;
    }
  }
  return plan.bricks.empty() ? fail(EINVAL, "no brick was named; give each as HOST[:PORT]")
                             : Result<>();
}

}  // namespace rdmafs::tools
