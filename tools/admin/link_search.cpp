#include "tools/admin/link_search.h"

#include <unordered_map>

namespace rdmafs::tools {
namespace {

using fs::FileId;

class LinkSearch {
 public:
  explicit LinkSearch(TreeSession& tree) : tree_(tree) {}

  Result<> run(FileId top, const std::string& path) {
    for (left_ = {{top, path}}; !left_.empty();) {
      const auto next = std::move(left_.back());
      left_.pop_back();
      if (auto listed = list(next.first, next.second); !listed && listed.code() != ESTALE)
        return listed;
    }
    for (const auto& [id, file] : linked_) {
      if (file.names_seen >= file.links) continue;
      return fail(EXDEV, "{} has a hard link outside it; replace that with a copy, or remove it",
                  file.path);
    }
    return {};
  }

 private:
  struct Linked {
    std::string path;
    uint32_t links = UINT32_MAX;
    uint32_t names_seen = 0;
  };

  Result<> list(FileId directory, const std::string& path) {
    for (std::optional<uint64_t> next = 0; next;) {
      tree_.show_progress("looking for hard links", files_);
      const auto reply = tree_.call<fs::ListNames>(0, {directory, *next});
      if (!reply) return propagate(reply);
      next = reply->next;
      fs::DirectoryEntry entry;
      for (Decoder listed(reply->payload.view()); !listed.done() && listed.get(entry);)
        note(entry.attributes, path + "/" + entry.name);
    }
    return {};
  }

  void note(const fs::Attributes& file, std::string path) {
    ++files_;
    if (file.id == FileId::kNone) return;
    if (S_ISDIR(file.mode)) {
      left_.emplace_back(file.id, std::move(path));
    } else if (file.links > 1) {
      Linked& linked = linked_[file.id];
      linked = {std::move(path), std::min(linked.links, file.links), linked.names_seen + 1};
    }
  }

  TreeSession& tree_;
  std::vector<std::pair<FileId, std::string>> left_;
  std::unordered_map<FileId, Linked> linked_;
  uint64_t files_ = 0;
};

}  // namespace

Result<> check_links_stay_inside(TreeSession& tree, FileId directory, const std::string& path) {
  return LinkSearch(tree).run(directory, path);
}

}  // namespace rdmafs::tools
