#include "cuguard/secrets.h"

#include <ctime>
#include <memory>
#include <random>
#include <regex>
#include <string>
#include <vector>

#include "unit/catch.h"

namespace {

using cuguard::secrets::kArgumentEnd;
using TextKind = cuguard::secrets::Kind;
using cuguard::secrets::KnownValues;
using cuguard::secrets::mask;

std::string masked_text(const std::string& text, TextKind kind = TextKind::Message,
                        std::string_view known = "") {
  std::string result(mask(text, kind, known, {}), '?');
  REQUIRE(mask(text, kind, known, result) == result.size());
  return result;
}

std::string masked(const std::vector<std::string>& arguments) {
  std::string text;
  for (const std::string& argument : arguments) text += argument + kArgumentEnd;
  text.pop_back();
  return masked_text(text, TextKind::Command);
}

/// `text` has each secret between « and ».
void check_masks(const std::string& text, TextKind kind = TextKind::Message,
                 std::string_view known = "") {
  const std::string given = std::regex_replace(text, std::regex("«|»"), "");
  CHECK(masked_text(given, kind, known) == std::regex_replace(text, std::regex("«[^]*?»"), "***"));
}

std::string in_string(const std::string& text, char quote) {
  std::string result(1, quote);
  for (const char c : text) result += (c == quote || c == '\\' ? "\\" : "") + std::string(1, c);
  return result + quote;
}

class Dice {
 public:
  size_t below(size_t count) { return random_() % count; }
  std::string one_of(const std::vector<std::string>& all) { return all[below(all.size())]; }
  /// Of characters that the texts around it never have.
  std::string secret(size_t size) {
    std::string text = "Q7";
    while (text.size() < size) text += "QZJ789"[below(6)];
    return text;
  }

 private:
  std::mt19937 random_{12};
};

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
  CHECK(masked({R"({"lr": 1, "api_key": "abc"})"}) == R"({"lr": 1, "api_key": "***"})");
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

TEST_CASE("a secret's name is known in any style of a command line") {
  for (const char* name : {"--wandbKey", "WANDB.API_KEY", "-token", "--db.pass", "--APIKey",
                           "--key", "aws_secret_access_key", "--hftoken", "HF_TOKEN_WRITE",
                           "--password2", "--auth", "clientSecret"}) {
    CHECK(masked({"a", name, "two words", "b"}) == "a " + std::string(name) + " *** b");
  }
  CHECK(masked({"wandb", "login", "0123456789abcdef0123456789abcdef01234567"}) ==
        "wandb login ***");
  CHECK(masked({"a", "--token", "=", "abc", "b"}) == "a --token = *** b");
  CHECK(masked({"a", "--token=", "b"}) == "a --token= b");
  CHECK(masked({"a", "/run/secrets", "b"}) == "a /run/secrets b");
}

TEST_CASE("secrets are masked in messages, and the text around them stays") {
  for (const char* text :
       {"Command '['curl', '--api-key', '«a b»', '-H', 'X-Api-Key: «c d»', '-v']' died",
        "Command '('train', '--password=«a b»', 'WANDB.API_KEY', '«c»')' timed out",
        "Command 'train --hf-token «abc» WANDB.API_KEY «def» --lr 1' died",
        R"({'lr': 1, 'dbPassword': '«it\'s»', 'token': None, 'pin_secret': «1234», 'n': 2})",
        R"({"a": "{\"token\": \"«x\\\"y»\", \"lr\": 1}", "b": 2})",
        R"({"credentials": «{"user": "a}", "k": ["b"]}», "lr": 1})",
        "Client(auth=«('me', 'abc')», secret=«SecretStr('a b')», key=«b'c d'», retries=3)",
        "os.environ['HF_TOKEN'] = '«abc»'",
        "GET /x\nAuthorization: «Basic YTpi»\nCookie: «a=b; c=d»\nAccept: */*",
        "sent Bearer «a1b2c3d4e5f6g7» twice",
        "Invalid API key: «abc» (401)",
        "api_key: «abc»\nlr: 3",
        "Server=db;Uid=me;Pwd=«a b;c»;Database=runs",
        "AccountName=me;AccountKey=«ab/c+d==»;EndpointSuffix=example",
        "host=db password=«a&b» dbname=runs",
        "https://b.example?X-Amz-Credential=«a%2Fb»&X-Amz-Date=1&X-Amz-Signature=«ff» again",
        "https://a.example/?next=b%3Ftoken%3D«abc»",
        "redis://:«a/b@c#d»@cache:6379/0",
        "https://«0123456789abcdef01234:x-oauth-basic»@git.example",
        "bad: «-----BEGIN RSA PRIVATE KEY-----\nMIIE\nabc=\n-----END RSA PRIVATE KEY-----» in it",
        "key=«-----BEGIN PRIVATE KEY-----\nMIIE»",
        "<password>«abc»</password>",
        "the password is «hunter2»",
        "wrong password '«tulip»' for me"}) {
    check_masks(text);
  }
  check_masks("/runs/token=«abc»/train.py\t12\tmain\n", TextKind::Name);
}

TEST_CASE("a well-known token is masked wherever it stands, and wherever it is cut") {
  Dice dice;
  for (const std::string prefix :
       {"hf_", "sk-proj-", "ghp_", "github_pat_", "AKIA", "eyJ", "xoxb-"}) {
    const std::string token = prefix + dice.secret(36);
    check_masks("a\\n«" + token + "», ('«" + token + "»') x%20«" + token + "» id-«" + token + "»",
                TextKind::Name);
    for (size_t size = prefix.size() + 1; size < token.size(); ++size) {
      const std::string filler(1000, ' ');
      CHECK(masked_text(filler + token.substr(0, size)) == filler + "***");
      CHECK(masked_text(token.substr(0, size) + "...").starts_with("***"));
    }
  }
}

TEST_CASE("the text that verdicts rest on is stored as it is") {
  for (
      const char* text :
      {"KeyError: 'x'",
       "KeyError: 'HF_TOKEN'",
       "max_tokens=5 pad_token='<pad>' eos_token_id=2",
       "--tokenizer gpt2 --token-file /run/t --key-dim 64 --sort-key loss --num_key_value_heads 8",
       R"(Unexpected key(s) in state_dict: "attn.key.weight", "token_embedding.weight", "a.key.bias".)",
       "size mismatch for token_embedding.weight: copying a param with shape torch.Size([5, 2])",
       "Error in the backward pass: CUDA out of memory. Tried to allocate 2.00 GiB",
       "Missing key: layers.0.conv1",
       "Unexpected token: <",
       "HF_TOKEN is not set",
       "token=None",
       "wait timeout after 600000ms, keys: /default_pg/0//cuda//0, store->get('0') got error",
       "/run/secrets: Permission denied",
       "/opt/secret:/usr/lib",
       "secrets.py:12: assert key == 3",
       "/app/auth/token.py\t12\tget_password\n/app/hf_model_loading_helpers_v2.py\t3\tsecret\n",
       "_ZN2at6native18elementwise_kernelILi128ELi2EZNS0_7key_valEEEviT1_",
       "at::key::get(token)",
       "tcp://login01:29500 login01:29500 http://[::1]:80/a@b git+https://git.example/a.git@main",
       "sk-learn-baseline-of-last-week hf_Bert",
       "expandable_segments:True,max_split_size_mb:128",
       "Unable to perform rendezvous; onnxruntime has no knowledge of AdaptiveAvgPool2d",
       "Expected float8_e4m3fn, got bf16[8,4096] and 4x4096x512 at 0x7f3a5c001200 on 0000:3b:00.0",
       "cublasLtMatmulAlgoGetHeuristic: CUBLAS_STATUS_NOT_SUPPORTED on A100-SXM4-80GB (sm_90a)",
       "nvjet_tst_128x256_64x4_1x2_h_bz_coopA_TNT triton_poi_fused_add_0d1d2d3de failed",
       "No such file: '/tmp/torchinductor_me/q7/cq7zjx4k2m9w8v5n3b6hd0fgy.py'",
       "GPU-550e8400-e29b-41d4-a716-446655440000 has fallen off the bus at 2024-01-02T12:00:03Z",
       "see https://pytorch.org/docs/stable/notes/cuda.html#environment-variables",
       "-----BEGIN CERTIFICATE-----\nMIIE"}) {
    CHECK(masked_text(text) == text);
  }
}

TEST_CASE("no named secret survives any form, nesting or cut") {
  Dice dice;
  for (int round = 0; round < 3000; ++round) {
    const std::string name = dice.one_of(
        {"password", "apiKey", "HF_TOKEN", "wandb.api_key", "client-secret", "DB.PASS"});
    const std::string secret = dice.secret(8 + dice.below(30));
    const std::string hard =
        secret + dice.one_of({" ", "\"", "'", ", ", "\\", "}", ";a="}) + secret;
    std::string text = dice.one_of(
        {name + "=" + secret, "--" + name + " " + secret, name + ": " + secret,
         "{\"" + name + "\": " + in_string(hard, '"') + "}", name + " = " + in_string(hard, '\''),
         "['--" + name + "', " + in_string(hard, '\'') + "]", "a=b;" + name + "=" + secret + ";c=d",
         "https://h.example/p?a=1&" + name + "=" + secret + "&b=2",
         "Authorization: Bearer " + secret,
         "amqp://me:" + secret + dice.one_of({"", "/", "@", ":"}) + secret + "@h.example/p"});
    for (size_t depth = dice.below(4); depth > 0; --depth) {
      text = dice.one_of({"{\"cfg\": " + in_string(text, '"') + "}",
                          "run(" + in_string(text, '\'') + ")", "failed: " + text + " (twice)"});
    }
    text = std::string(1000, '.') + " " + text + "\nthe end";
    if (dice.below(2) == 0) text.resize(1001 + dice.below(text.size() - 1000));
    const std::string result = masked_text(text);
    CAPTURE(text.substr(1000), result.substr(1000));
    REQUIRE(result.find_first_of("QZJ789") == std::string::npos);
  }
}

TEST_CASE(
    "what stands in a password's place is masked however short it is, unless it is a number") {
  CHECK(masked({"a", "-p", "ab cd", "-p", "8080:80", "-pab", "-p=x"}) ==
        "a -p *** -p 8080:80 -p*** -p=***");
  CHECK(masked({"curl", "-u", "me:/a b", "me:x", "cuda:0", "me:x@db/runs", "store:/models"}) ==
        "curl -u me:*** me:*** cuda:0 me:***@db/runs store:/models");
  for (const char* text :
       {"Command 'sshpass -p «ab» scp a.pt b' died", "Command '['sshpass', '-p', '«a b»', 'scp']'",
        "Command 'mysql -p«ab» -h db' died", "failed: curl --user me:«ab» -s", "ran ssh -p 22 node",
        "cannot reach me:«ab»@db:5432", "sh: login -p '«a b»' failed"})
    check_masks(text);
}

TEST_CASE("in a command only what is plainly harmless stays") {
  const std::vector<std::string> harmless = {"/usr/bin/python3.12",
                                             "-m",
                                             "torch.distributed.run",
                                             "--nproc_per_node=8",
                                             "train_lora.py",
                                             "meta-llama/Llama-3.1-8B-Instruct",
                                             "trainer.gradient_accumulation_steps=4",
                                             "3e-4",
                                             "resnet50",
                                             "bf16",
                                             "s3://corpus/shard-000123.tar",
                                             "-pthread"};
  for (const std::string& word : harmless) CHECK(masked({"a", word}) == "a " + word);
  for (const char* word : {"correct-horse-battery-staple", "P@ssw0rd123", "Tr0ub4dor&3",
                           "550e8400-e29b-41d4-a716-446655440000"})
    CHECK(masked({"a", word}) == "a ***");
}

TEST_CASE("a source line keeps its code, and loses the secrets that it spells") {
  for (const char* line :
       {"key = self.k_proj(x)", "rows.sort(key=len)", "loss = -p * log(p) - -probs.mean()",
        "login(token=args.token, password='«abc»')", "url = 'db?password=«abc»'  # token=«abc»",
        "wandb.login('«0123456789abcdef0123456789abcdef01234567»')"})
    check_masks(line, TextKind::Source);
}

TEST_CASE("the value of a secret variable is masked wherever it turns up") {
  const auto known = std::make_unique<KnownValues>();
  for (const char* entry :
       {"DB_PASSWORD=marigold", "TOKEN=a b'c\\d", "PWD=/home/me", "API_KEY=short",
        "DB_URL=postgres://me:primrose@db", "TOKENIZERS_PARALLELISM=sometimes"})
    known->add_variable(entry);
  for (const TextKind kind : {TextKind::Own, TextKind::Name, TextKind::Message}) {
    check_masks(
        "/home/me/«marigold»/a.py x«primrose»y '«a b\\'c\\\\d»' «a%20b%27c%5Cd» «marigo»...", kind,
        known->list());
    check_masks("short, sometimes", kind, known->list());
  }
}

TEST_CASE("a random key with no name survives in hardly any place or alphabet") {
  const std::string digits = "0123456789";
  const std::string letters = "abcdefghijklmnopqrstuvwxyz";
  const std::string both = digits + letters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  Dice dice;
  int survivors = 0;
  for (int round = 0; round < 4000; ++round) {
    const std::string alphabet =
        dice.one_of({digits + "abcdef", digits + letters, both, both + "+/", both + "-_"});
    std::string key;
    for (size_t size = 24 + dice.below(40); key.size() < size;)
      key += alphabet[dice.below(alphabet.size())];
    const bool fits_url = key.find('/') == std::string::npos;
    const std::string text = dice.one_of(
        {key, "Incorrect value provided: " + key + ".", "{'x': '" + key + "'}", "--x=" + key,
         "f(" + key + ", 1)", fits_url ? "GET https://h.example/hook/" + key + "/a.json" : key});
    const std::string result =
        masked_text(text, round % 2 == 0 ? TextKind::Message : TextKind::Command);
    survivors += result.find(key.substr(8, 8)) != std::string::npos ? 1 : 0;
  }
  CHECK(survivors <= 4);
}

TEST_CASE("masking takes linear time on any repeated text, and keeps within its room") {
  const std::vector<std::string> pieces = {
      "key",  "token",       "=",           ":", " ",  "\\", "\"",  "'", "://", "a",
      "sk-",  "-----BEGIN ", "PRIVATE KEY", "(", ",",  ";",  "%3D", "-", "@",   "1",
      "\x1f", "eyJ",         "\t",          ".", "-p", "-u", "<",   "/"};
  // Emulators and sanitizers are slower.
  const unsigned slowness = std::getenv("TEST_EMULATED") != nullptr ? 13 : kRoundStep;
  Dice dice;
  for (unsigned round = 0; round < 150; round += kRoundStep) {
    std::string unit;
    for (size_t count = 1 + dice.below(4); count > 0; --count) unit += dice.one_of(pieces);
    std::string text = dice.one_of({"", "password=", "a://"});
    while (text.size() < 100'000) text += unit;
    std::string room(65, '#');
    const std::clock_t start = std::clock();
    mask(text, static_cast<TextKind>(1 + round % 4), std::string("aaaaaab") + '\0',
         {room.data(), 64});
    CAPTURE(unit);
    REQUIRE(std::clock() - start < CLOCKS_PER_SEC / 2 * slowness);
    REQUIRE(room.back() == '#');
  }
}
