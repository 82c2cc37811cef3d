#include "fs/replica/reply_cache.h"

#include "fs/store/changes.h"

namespace rdmafs::fs {

void ReplyCache::note(const Replay::Request& change) {
  if (change.rpc == Enrol::kId) {
    const auto request = decode<Enrol::Request>(change.request).value_or(Enrol::Request());
    clients_.try_emplace(request.client, Rejoin::Client{request.client, request.memory});
  } else if (change.rpc == Strike::kId) {
    clients_.erase(decode<Strike::Request>(change.request).value_or(Strike::Request()).client);
  }
  const Tag& tag = change.origin.tag;
  const auto client = clients_.find(change.origin.client);
  if (tag.sequence == 0 || tag.slot >= kMaxSlots || client == clients_.end()) return;
  auto& replies = client->second.replies;
  if (replies.size() <= tag.slot) replies.resize(tag.slot + 1);
  replies[tag.slot] = {tag.sequence, change.reply};
}

std::optional<Packed> ReplyCache::find(const Origin& origin) const {
  const auto client = clients_.find(origin.client);
  if (origin.tag.sequence == 0 || client == clients_.end()) return std::nullopt;
  const auto& replies = client->second.replies;
  if (origin.tag.slot >= replies.size() ||
      replies[origin.tag.slot].sequence != origin.tag.sequence) {
    return std::nullopt;
  }
  return Packed{replies[origin.tag.slot].reply};
}

uint64_t ReplyCache::memory_of(const Token& client) const {
  const auto found = clients_.find(client);
  return found == clients_.end() ? 0 : found->second.memory;
}

std::vector<Rejoin::Client> ReplyCache::copy(const std::set<Token>& clients) const {
  std::vector<Rejoin::Client> all;
  for (const Token& id : clients) {
    const auto found = clients_.find(id);
    all.push_back(found == clients_.end() ? Rejoin::Client{id} : found->second);
  }
  return all;
}

void ReplyCache::replace(const std::vector<Rejoin::Client>& clients) {
  clients_.clear();
  for (const Rejoin::Client& client : clients) {
    if (client.memory != 0) clients_[client.id] = client;
  }
}

}  // namespace rdmafs::fs
