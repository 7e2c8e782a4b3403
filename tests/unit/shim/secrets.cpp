#include "record/secrets.h"

#include <string>
#include <vector>

#include "unit/catch.h"

namespace {

std::string masked(const std::vector<std::string>& arguments) {
  cuguard::record::SecretMask mask;
  cuguard::Text<1024> text;
  for (const std::string& argument : arguments)
    mask.append(argument, text << (text.empty() ? "" : " "));
  return std::string(text.view());
}

}  // namespace

TEST_CASE("a value after a secret's name is masked, however it is attached") {
  CHECK(masked({"train.py", "--token", "abc", "--lr", "1"}) == "train.py --token *** --lr 1");
  CHECK(masked({"--hf_token=abc", "--lr=1"}) == "--hf_token=*** --lr=1");
  CHECK(masked({"--password", "two words", "next"}) == "--password *** next");
  CHECK(masked({"--password=two words", "next"}) == "--password=*** next");
  CHECK(masked({"WANDB_API_KEY=abc", "logger.apiKey=abc"}) ==
        "WANDB_API_KEY=*** logger.apiKey=***");
  CHECK(masked({"sh", "-c", "run --secret abc"}) == "sh -c run --secret ***");
  CHECK(masked({"-H", "Authorization: Bearer abc"}) == "-H Authorization: ***");
  CHECK(masked({R"({"lr": 1, "api_key": "abc"})"}) == R"({"lr": 1, "api_key": ***)");
}

TEST_CASE("credentials in a URL, and tokens of a known shape, are masked") {
  CHECK(masked({"--db=postgres://me:abc@db/runs"}) == "--db=postgres://me:***@db/runs");
  CHECK(masked({"https://abc@git.example/x"}) == "https://***@git.example/x");
  CHECK(masked({"https://data.example/x?sig=abc"}) == "https://data.example/x?sig=***");
  CHECK(masked({"login", "hf_" + std::string(30, 'a')}) == "login ***");
}

TEST_CASE("ordinary arguments stay readable") {
  const std::string ordinary =
      GENERATE("--tokenizer gpt2", "--max-tokens 512", "--monkey=1", "--author me",
               "/data/keys/train.py", "hf_datasets_loader_script.py", "tcp://node:29500");
  CHECK(masked({ordinary}) == ordinary);
  CHECK(masked({"--use-token", "--lr", "1"}) == "--use-token --lr 1");
}
