#include "fs/cluster/subvolume_list.h"

namespace rdmafs::fs {

Task<Result<std::vector<Subvolume>>> fetch_subvolumes(AskForSubvolumes ask,
                                                      std::optional<GroupIndex> home) {
  std::vector<Subvolume> all;
  for (ListSubvolumes::Request request{id_from(home.value_or(0), 0)};;) {
    const auto reply = co_await ask(request);
    auto page =
        reply ? decode_at_most<Subvolume>(request.count, reply->payload.view()) : propagate(reply);
    if (!page) co_return page;
    if (page->empty()) co_return all;
    if (page->back().root < request.first) co_return malformed();
    request.first = FileId{number(page->back().root) + 1};
    for (Subvolume& one : *page) {
      if (home && home_of(one.root) != home) co_return all;
      all.push_back(std::move(one));
    }
  }
}

}  // namespace rdmafs::fs
