#include "fs/replica/replicated_replies.h"

#include "fs/protocol/internal_changes.h"

namespace rdmafs::fs {

void ReplicatedReplies::note(const Replay::Request& change) {
  if (change.rpc == AddClient::kId) {
    const auto added = decode<AddClient::Request>(change.request);
    if (added) clients_.try_emplace(added->client, Client{added->reply_cache_id});
  } else if (change.rpc == RemoveClient::kId) {
    const auto removed = decode<RemoveClient::Request>(change.request);
    if (removed) clients_.erase(removed->client);
  }
  const RequestTag& tag = change.origin.tag;
  const auto client = clients_.find(change.origin.client);
  if (tag.slot >= kMaxSlots || client == clients_.end()) return;
  // Release 1 numbers no change while it takes the group for one brick, so a resend would run
  // again.
  if (tag.sequence == 0) return put_in_doubt(client->first, client->second.reply_cache_id + 2);
  client->second.replies.keep(tag.slot, tag.sequence, Packed{change.reply});
}

void ReplicatedReplies::put_in_doubt(const Token& client, uint64_t new_reply_cache_id) {
  const auto found = clients_.find(client);
  if (found != clients_.end()) found->second.reply_cache_id = new_reply_cache_id;
}

std::optional<Packed> ReplicatedReplies::find(const Origin& origin) const {
  const auto client = clients_.find(origin.client);
  if (client == clients_.end()) return std::nullopt;
  const Result<Packed>* reply = client->second.replies.find(origin.tag.slot, origin.tag.sequence);
  return reply != nullptr ? std::optional(**reply) : std::nullopt;
}

uint64_t ReplicatedReplies::reply_cache_id(const Token& client) const {
  const auto found = clients_.find(client);
  return found == clients_.end() ? 0 : found->second.reply_cache_id;
}

std::vector<Rejoin::Client> ReplicatedReplies::copy(const std::set<Token>& clients) const {
  std::vector<Rejoin::Client> all;
  for (const Token& id : clients) {
    all.push_back({id, reply_cache_id(id)});
    const auto found = clients_.find(id);
    if (found == clients_.end()) continue;
    for (const ReplyCache::Entry& entry : found->second.replies.entries())
      all.back().replies.push_back({entry.sequence, entry.reply->body});
  }
  return all;
}

void ReplicatedReplies::replace(const std::vector<Rejoin::Client>& clients) {
  clients_.clear();
  for (const Rejoin::Client& client : clients) {
    if (client.reply_cache_id == 0) continue;
    Client& kept = clients_[client.id] = {client.reply_cache_id};
    for (size_t slot = 0; slot < std::min<size_t>(client.replies.size(), kMaxSlots); ++slot)
      kept.replies.keep(slot, client.replies[slot].sequence, Packed{client.replies[slot].reply});
  }
}

}  // namespace rdmafs::fs
