#include "tools/common/metrics_page.h"

#include <fmt/core.h>

#include "net/base/log.h"

namespace rdmafs::tools {
namespace {

double in_seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

std::string quoted_label(const std::string& value) {
  std::string text = "\"";
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

}  // namespace

void MetricsPage::family(std::string_view name, std::string_view help) {
  name_ = fmt::format("rdmafs_{}", name);
  const char* type = name.ends_with("_total")              ? "counter"
                     : name.ends_with("_duration_seconds") ? "histogram"
                                                           : "gauge";
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
}

void MetricsPage::write(std::string_view suffix, double value, const Labels& labels) {
  std::string list;
  for (const Labels* some : {&common_, &labels}) {
    for (const auto& [name, text] : *some)
      list += fmt::format("{}{}={}", list.empty() ? "" : ",", name, quoted_label(text));
  }
  text_ += fmt::format("{}{}{{{}}} {}\n", name_, suffix, list, value);
}

void MetricsPage::add_requests(const std::map<std::string_view, Timings>& requests) {
  family("request_duration_seconds", "File requests, and how long they took.");
  for (const auto& [name, timings] : requests) {
    const Labels::value_type request{"request", name};
    uint64_t so_far = 0;
    for (size_t n = 0; n <= Timings::kBounds; ++n) {
      so_far += timings.buckets.at(n);
      const std::string bound =
          n < Timings::kBounds ? fmt::format("{}", in_seconds(Timings::bound(n))) : "+Inf";
      write("_bucket", static_cast<double>(so_far), {request, {"le", bound}});
    }
    write("_sum", in_seconds(timings.total), {request});
    write("_count", static_cast<double>(timings.count), {request});
  }
  family("request_errors_total",
         "File requests that failed, lookups of names that do not exist included.");
  for (const auto& [name, timings] : requests)
    sample(static_cast<double>(timings.errors), {{"request", std::string(name)}});
}

void MetricsPage::add_common(const std::map<std::string_view, Timings>& requests,
                             const Stats& stats, const rdma::Counters& counters) {
  add_requests(requests);
  family("link_bytes_total", "Data carried, before any compression.");
  for (const auto& [link, traffic] : {std::pair("tcp", stats.tcp), std::pair("rdma", stats.rdma)}) {
    sample(static_cast<double>(traffic.sent_bytes), {{"link", link}, {"direction", "sent"}});
    sample(static_cast<double>(traffic.received_bytes),
           {{"link", link}, {"direction", "received"}});
  }
  family("damaged_messages_total",
         "Messages that did not match their checksums, and were sent again.");
  sample(static_cast<double>(stats.damaged_messages));
  family("copy_jobs_total", "Copies and checksums that were left to copy threads.");
  sample(static_cast<double>(stats.copy_jobs));
  family("delegations", "Files and directories that are delegated, once for each holder.");
  sample(static_cast<double>(stats.delegations));
  family("recalls_total", "Recalls of delegations.");
  sample(static_cast<double>(stats.recalls));
  family("rdma_fallbacks_total",
         "RDMA links that were lost, and attempts to make one that failed.");
  for (const auto& [reason, count] : stats.fallbacks)
    sample(static_cast<double>(count), {{"reason", std::string(reason)}});
  family("rdma_credit_stalls_total", "Times that an RDMA link used up the buffers of its peer.");
  sample(static_cast<double>(counters.credit_stalls));
  family("rdma_pinned_bytes", "Memory that is pinned for RDMA.");
  sample(static_cast<double>(counters.pinned_bytes));
}

}  // namespace rdmafs::tools
