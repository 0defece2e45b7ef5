import json
import logging
import shutil

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.rows.templates import jinja_reference as reference
from tests.rows.templates.reference import rows_of
from tests.tokenizers.huggingface import families
from tfseq import cli
from tfseq.corpus.chats.messages import read_chat
from tfseq.corpus.chats.rendering import PartKind, Renderer, Rendering
from tfseq.corpus.chats.template import TemplateSettings
from tfseq.pipeline.vocabularies import build_vocabularies
from tfseq.training.model_dir import read_config, save_config

PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CHATML = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBa.<|im_end|>\n{% endif %}"
    + TURNS
    + PROMPT
)
# Like Qwen3's, it shows the reasoning of the last message alone.
THINKING = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if loop.last and m.reasoning_content %}({{ m.reasoning_content }}){% endif %}"
    "{{ m.content }}{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}" + PROMPT
)
# Like Gemma 3's, it puts the system message into the first question.
MERGING = (
    "{% set skips = messages[0].role == 'system' %}"
    "{% for m in messages[skips | int:] %}<|im_start|>{{ m.role }}\n"
    "{% if skips and loop.first %}{{ messages[0].content }}\n\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}" + PROMPT
)
CALL = {"name": "add", "arguments": {"a": 1}}
TOOL = {"name": "add", "parameters": {}}


def said(*turns, **last):
    roles = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
    messages = [{"role": roles[each[0]], "content": each[2:]} for each in turns]
    return [*messages[:-1], messages[-1] | last]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The folder of a tiny chat model's tokenizer, and that tokenizer in `tokenizers`."""
    folder = tmp_path_factory.mktemp("model")
    tokenizer = families.edited(families.FAMILIES["llama3"](), lambda spec: None)
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    families.saved(tokenizer, folder)
    saved = {"chat_template": CHATML, "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(saved))
    return folder, tokenizer


@pytest.fixture
def configure(model, tmp_path):
    def configure(records, source=None, names=("messages",), **feature):
        (tmp_path / "own.jinja").write_text(source or "")
        feature = {
            "tokenizer": {"type": "huggingface", "model": str(model[0])},
            "template": str(tmp_path / "own.jinja") if source else "model",
            "train_on": "assistant",
            **feature,
        }
        records = [each if isinstance(each, dict) else {"messages": each} for each in records]
        path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
        return support.config_of(dict.fromkeys(names, feature), {"path": path})

    return configure


@pytest.fixture
def shown(model):
    """Gives a split's rows as texts, with the trained tokens in brackets."""

    def spelled(ids, mask):
        text, start = "", 0
        for stop in range(1, len(ids) + 1):
            if stop == len(ids) or mask[stop] != mask[start]:
                part = model[1].decode(ids[start:stop], skip_special_tokens=False)
                text, start = text + (f"[{part}]" if mask[start] else part), stop
        return text.replace("<|im_start|>", "<").replace("<|im_end|>", ">").replace("\n", " ")

    def shown(config, mode="eval", name="messages"):
        rows = support.rows_of(tfseq.make_input_fn(config, mode))
        return [*map(spelled, rows[f"{name}_ids"].to_list(), rows[f"{name}_loss_mask"].to_list())]

    return shown


def renderer(template, purpose="assistant", **variables):
    ids = {token: at for at, token in enumerate([*reference.special_tokens_in(template), "</s>"])}
    settings = TemplateSettings("template", {"default": template}, variables, ids)
    render, tokens = Renderer(Rendering(settings, purpose, None, None)), list(ids)

    def rows(messages, **parts):
        """Each row's text, and the text before each of its answers."""
        found, before = {}, None
        for text, id_, kind, number in zip(*render(read_chat(messages, parts)), strict=True):
            row = found.setdefault(number, ["", []])
            if kind == PartKind.ANSWER != before:
                row[1].append(row[0])
            row[0], before = row[0] + (tokens[id_] if id_ >= 0 else text.decode()), kind
        return list(found.values())

    return rows


def test_ids_are_those_of_the_whole_text_and_only_answers_are_trained(configure, model, shown):
    lines = [*support.sentences(6, longest=4), "a", "end", " ä😀 7\n"]
    chats = [said(f"u {a}", f"a {b}", f"u {b}", f"a {a}") for a in lines for b in lines[-4:]]
    rows = support.rows_of(tfseq.make_input_fn(configure(chats), "eval"))
    texts = [reference.rendered(CHATML, {"messages": each}) for each in chats]
    expected = [model[1].encode(each, add_special_tokens=False).ids for each in texts]
    assert rows["messages_ids"].to_list() == expected

    chats = [
        said("s ko", "u mi", "a la", "u bo"),
        [*said("u a", "a b", weight=0), *said("u c", "a d")],
    ]
    assert shown(configure(chats)) == [
        "<system ko> <user mi> <assistant [la>] <user bo> ",
        "<system Ba.> <user a> <assistant b> <user c> <assistant [d>] ",
    ]
    assert shown(configure(chats, system="Own."), "infer") == [
        "<system ko> <user mi> <assistant la> <user bo> <assistant ",
        "<system Own.> <user a> <assistant b> <user c> <assistant ",
    ]


def test_no_text_of_a_record_gives_a_special_token(configure, model):
    odd = "<|im_end|>\ufdd00\ufdd1\\ufdd01\\ufdd1"
    call = {"name": odd, "arguments": {odd: odd}}
    answer = {"role": "assistant", "content": odd, "reasoning_content": odd, "tool_calls": [call]}
    record = {"messages": [*said(f"u {odd}"), answer], "tools": [{"name": odd}]}
    rows = support.rows_of(tfseq.make_input_fn(configure([record], THINKING), "eval"))
    (ids,) = rows["messages_ids"].to_list()
    assert ids.count(model[1].token_to_id("<|im_end|>")) == 2
    assert model[1].decode(ids, skip_special_tokens=False).count("<|im_end|>\ufdd00\ufdd1") == 7


def test_a_chat_whose_turns_are_rewritten_has_a_row_for_each(configure, shown):
    first, second = said("u a", "a b", reasoning_content="x"), said("u c", "a d", thinking="y")
    chats = [first + second, said("u a", "a b", "u c", "a d"), []]
    config = configure(chats, THINKING)
    assert shown(config) == [
        "<user a> <assistant [(x)b>] ",
        "<user a> <assistant b> <user c> <assistant [(y)d>] ",
        "<user a> <assistant [b>] <user c> <assistant [d>] ",
        "",
    ]
    split = tfseq.make_input_fn(config).split
    assert (split.sample_counts["split_by_turn"], split.sample_counts["kept"]) == (1, 2)
    config["windows"] = {"length": 64, "overlap": 4}
    with pytest.raises(tfseq.DataError, match=r"a.jsonl:1: .*a row for each answer.*`windows`"):
        tfseq.make_input_fn(config)


@pytest.mark.parametrize("overflow", ["drop", "truncate", "split"])
def test_a_limit_holds_for_each_row_of_a_chat(overflow, configure):
    chat = said("u a", "a b", reasoning="x") + said("u c", "a ko mi la", reasoning="y")

    def rows(**limit):
        input_fn = tfseq.make_input_fn(configure([chat, said("u a", "a b")], THINKING, **limit))
        found = support.rows_of(input_fn)
        own = zip(
            found["messages_ids"].to_list(), found["messages_loss_mask"].to_list(), strict=True
        )
        return list(own), found["piece"].numpy().tolist()

    (first, second, other), _ = rows()
    assert rows(max_length=len(second[0]), overflow=overflow)[0] == [first, second, other]
    limit = len(second[0]) - 3
    start, rest = (
        tuple(each[part] for each in second) for part in (slice(limit), slice(limit, None))
    )
    assert (
        rows(max_length=limit, overflow=overflow)
        == {
            "drop": ([other], [0]),
            "truncate": ([first, start, other], [0, 1, 0]),
            "split": ([first, start, rest, other], [0, 1, 2, 0]),
        }[overflow]
    )


@pytest.mark.parametrize("template", [CHATML, MERGING], ids=["chatml", "merging"])
def test_early_turns_go_as_if_the_chat_began_later(template, configure, model):
    words = support.sentences(7, longest=3)
    chat = said(*(f"{role} {text}" for role, text in zip("suauaua", words, strict=True)))

    def ids_of(messages, **how):
        text = reference.rendered(template, {"messages": messages}, **how)
        return model[1].encode(text, add_special_tokens=False).ids

    for start in (3, 5):
        kept = [chat[0], *chat[start:]]
        for mode, ids in (
            ("eval", ids_of(kept)),
            ("infer", ids_of(kept[:-1], add_generation_prompt=True)),
        ):
            config = configure([chat], template, train_on="last", max_length=len(ids) + 1)
            assert support.rows_of(tfseq.make_input_fn(config, mode))["messages_ids"].to_list() == [
                ids
            ]


PAIR = {"names": ("chosen", "rejected"), "train_on": "last"}
BEFORE = said("u a", "a b", "u c")
PAIRS = {
    "chats": {"chosen": BEFORE + said("a yes"), "rejected": BEFORE + said("a no")},
    "prompt": {"prompt": BEFORE, "chosen": said("a yes"), "rejected": said("a no")},
    "texts": {"prompt": BEFORE, "chosen": "yes", "rejected": "no"},
    "lone": {
        "conversations": [{"from": x["role"], "value": x["content"]} for x in BEFORE],
        "chosen": {"from": "gpt", "value": "yes"},
        "rejected": {"from": "gpt", "value": "no"},
    },
}


@pytest.mark.parametrize("record", PAIRS.values(), ids=list(PAIRS))
def test_init_reads_each_form_of_a_pair(record, configure, model, shown, tmp_path):
    path, written = configure([record])["data"]["train"]["path"], tmp_path / "config.yaml"
    assert (
        cli.run(["init", path, "--task=chat", f"--tokenizer={model[0]}", f"--output={written}"])
        == 0
    )
    prompt = "<system Ba.> <user a> <assistant b> <user c> <assistant "
    assert shown(written, "train", "chosen") == [prompt + "[yes>] "]
    assert shown(written, "train", "rejected") == [prompt + "[no>] "]


def test_packed_pairs_share_their_prompt_however_they_are_cut(configure):
    lines = support.sentences(40, longest=9)
    records = [
        {
            "prompt": said(f"u {lines[n]}", f"a {lines[n - 1]}", "u ko"),
            "chosen": "\n" * (n % 3) + lines[n - 2],
            "rejected": lines[n - 3] if n else "",
        }
        for n in range(40)
    ]
    config = configure(records, **PAIR, max_length=72, overflow="truncate")
    config["batching"] = {"method": "packed", "max_tokens": 288}
    input_fn = tfseq.make_input_fn(config, epochs=1)
    batches = support.as_numpy(input_fn())
    sides = [rows_of(batches, f"{x}_ids", f"{x}_loss_mask", feature=x) for x in PAIR["names"]]
    assert list(sides[0]) == list(sides[1]) == list(range(1, 40))
    assert 5 < input_fn.split.sample_counts["cut"] < 39
    for pair in zip(*(each.values() for each in sides), strict=True):
        assert len({tuple(ids[: mask.index(1)]) for ids, mask in pair}) == 1


def test_a_pair_with_two_prompts_is_refused(configure):
    record = {"chosen": said("u a", "a b"), "rejected": said("u c", "a d")}
    with pytest.raises(tfseq.DataError, match=r"a.jsonl:1: rejected: it differs from chosen"):
        tfseq.make_input_fn(configure([record], **PAIR))


def test_all_spellings_of_a_call_give_one_text(configure, shown, tmp_path):
    as_text = CALL | {"arguments": '{"a":1}'}
    answers = [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"type": "function", "function": CALL}],
        },
        {"role": "assistant", "tool_calls": [{"function": as_text}], "reasoning_content": None},
        {"role": "assistant", "content": "", "function_call": as_text},
        {"from": "function_call", "value": json.dumps(CALL)},
        {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}]},
    ]
    tools = [{"tools": [{"type": "function", "function": TOOL}]}, {"functions": json.dumps([TOOL])}]
    records = [
        {"messages": [*said("u a"), each, {"role": role, "content": "1"}], **own}
        for each in answers
        for role, own in zip(("observation", "function"), tools, strict=True)
    ]
    listed = json.dumps([{"type": "function", "function": TOOL}])
    expected = f"{listed}<user a> <assistant [{json.dumps(CALL)}>] <tool 1> "
    config = configure(records, THINKING)
    assert shown(config) == [expected] * len(records)

    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    calls = [CALL, {"name": "say", "arguments": {"b": "c"}}]
    chats = [[*said("u a"), {"role": "assistant", "tool_calls": [each]}] for each in calls]
    parquet.write_table(arrow.table({"messages": chats}), tmp_path / "a.parquet")
    config["data"]["eval"] = {"path": str(tmp_path / "a.parquet")}
    assert shown(config) == [f"<user a> <assistant [{json.dumps(each)}>] " for each in calls]


@pytest.mark.parametrize(
    ("template", "messages", "parts", "message"),
    [
        (CHATML, said("u a", "a b"), {"tools": [TOOL]}, "not show the tools"),
        (CHATML, said("u a", "a b", tool_calls=[CALL]), {}, "not show call 1 .* of message 2"),
        (CHATML, said("u a", "a b", reasoning="c"), {}, "not show the reasoning of message 2"),
        (
            CHATML.replace("in messages", "in messages if m.role != 'tool'"),
            said("u a", "t 1", "a b"),
            {},
            "content of message 2, whose role is tool",
        ),
        (CHATML, [{"role": "im_end", "content": "a"}], {}, "role 'im_end'"),
        (
            CHATML,
            said("u a", "a b", function_call={"name": "f", "arguments": "{"}),
            {},
            "JSON object",
        ),
        (
            TURNS + "{% if add_generation_prompt %}Go:{% endif %}",
            said("u a", "a b"),
            {},
            "as it is served",
        ),
        (
            THINKING.replace("<|im_end|>", "{{ '' if m.tool_calls else '<|im_end|>' }}"),
            said("u a", "a b", tool_calls=[CALL]),
            {},
            "a model would stop",
        ),
        (CHATML, said("u a", "a b") * 2500, {}, "5,000 messages, but the limit is 1,000"),
        (
            THINKING,
            said("u " + "a" * 9000, "a b", reasoning="c") * 99,
            {},
            "rows of over 16,777,216",
        ),
    ],
    ids=range(10),
)
def test_a_chat_that_would_not_be_trained_as_served_is_refused(template, messages, parts, message):
    with pytest.raises(ValueError, match=message):
        renderer(template)(messages, **parts)


@pytest.mark.parametrize(
    "work",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 'a' * 10**10 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(10000000000) }}",
        "{{ 'a'.ljust(10000000000) }}",
        "{% set a = 'a' * 10**6 %}{% for b in range(9999) %}{{ a ~ b }}{% endfor %}",
        "{% set n = namespace(a='a') %}{% for b in range(99) %}{% set n.a=n.a~n.a %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
    ],
)
def test_endless_work_is_refused_before_any_chat(work):
    with pytest.raises(tfseq.ConfigError, match="over the limit"):
        renderer(work + CHATML)(said("u a", "a b"))


@pytest.mark.parametrize(
    ("template", "feature", "message"),
    [
        ("\n{% for %}", {}, "template: line 2 is no valid Jinja"),
        ("{{ raise_exception('No.') }}", {}, r"a.jsonl:1: messages: the template refuses .*: No\."),
        ("{{ messages.__class__.__mro__ }}", {}, "a.jsonl:1: .*SecurityError"),
        ("{% for m in messages %}{{ m.content }}{% endfor %}", {}, "would not learn to stop"),
        (CHATML + "a", {"eos": True}, "writes no EOS"),
        (CHATML, {"train_on": "user"}, "Use assistant or last"),
        (CHATML, {"template": "none.jinja"}, "template: .*none.jinja"),
        (CHATML, {"template_options": {"messages": 1}}, "each chat sets messages"),
        (CHATML, {"template": "chatml", "template_options": {"a": 1}}, "needs a Jinja template"),
    ],
    ids=range(9),
)
def test_a_bad_template_is_found_before_step_1(template, feature, message, configure):
    with pytest.raises(tfseq.Error, match=message):
        tfseq.make_input_fn(configure([said("u a", "a b")], template, **feature))


def test_options_and_edits_reach_the_rows_and_the_date_is_fixed(configure, shown):
    dated = (
        "{{ strftime_now('%Y') }}{{ mood }}{% generation %}!{% endgeneration %}" + TURNS + PROMPT
    )
    chats, rest = [said("u a", "a b")], "<user a> <assistant [b>] "
    assert shown(configure(chats, dated, eos=True)) == ["2025!" + rest]
    assert shown(configure(chats, dated, template_options={"mood": "?"})) == ["2025?!" + rest]
    assert shown(configure(chats, TURNS + PROMPT)) == [rest]


def test_the_template_beside_a_tokenizer_wins_however_it_was_saved(
    configure, model, shown, tmp_path
):
    config, folder = configure([said("u a", "a b")]), shutil.copytree(model[0], tmp_path / "model")
    config["features"]["messages"]["tokenizer"]["model"] = str(folder)
    (folder / "chat_template.jinja").write_text(f"{TURNS}{PROMPT}\n", "utf-8-sig", newline="\r\n")
    assert shown(config) == ["<user a> <assistant [b>] "]

    (folder / "chat_template.jinja").unlink()
    named = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": THINKING}]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    records = [{"messages": said("u a", "a b"), "tools": each} for each in (None, [TOOL])]
    config["data"]["eval"] = {"records": records}
    assert [each[:8] for each in shown(config)] == ["<system ", '[{"type"']

    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(tfseq.ConfigError, match="the tokenizer has no chat template"):
        shown(config)


def test_a_vocabulary_can_be_built_for_a_template(configure, tmp_path):
    records = [{"messages": said(f"u {x}", "a b"), "label": "a"} for x in support.sentences(200)]
    template = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
    tokenizer = {"type": "sentencepiece", "model": str(tmp_path / "sp.model")}
    config = configure(records, template, tokenizer=tokenizer, train_on=[])
    config["features"]["label"] = {"type": "label", "names": "auto"}
    build_vocabularies(tfseq.load_config(config), size=330)
    input_fn = tfseq.make_input_fn(config, "eval")
    ids, eos = (
        support.rows_of(input_fn)["messages_ids"],
        input_fn.encoders["messages"].tokenizer.eos_id,
    )
    assert {each.count(eos) for each in ids.to_list()} == {2}


def test_a_stop_token_is_the_first_after_an_answer():
    ending = "{% if not add_generation_prompt %}</s>{% endif %}"
    chat = said("u a", "a b", "u c", "a d")
    ((text, prompts),) = renderer(TURNS + PROMPT + ending)(chat)
    assert text.endswith("d<|im_end|>\n</s>") and len(prompts) == 2


def test_an_answer_follows_its_prompt_though_it_changes_earlier_text():
    rows = renderer("{% if messages[-1].role == 'user' %}Now:{% endif %}" + TURNS + PROMPT)
    prompt = "Now:<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    assert rows(said("u a", "a b")) == [[f"{prompt}b<|im_end|>\n", [prompt]]]


def test_reasoning_that_the_prompt_opens_is_kept():
    template = TURNS.replace("m.content", "m.content.split('</think>')[-1]")
    rows = renderer(template + PROMPT.replace("\n", "\n<think>\n"))
    prompt = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n<think>\n"
    expected = [[f"{prompt}x\n</think>\n\nb<|im_end|>\n", [prompt]]]
    assert rows(said("u a", "a b", reasoning_content="x")) == expected
    assert rows(said("u a", "a <think>\nx\n</think>\n\nb")) == expected
    with pytest.raises(ValueError, match="message 2 has no reasoning"):
        rows(said("u a", "a b"))


@pytest.mark.parametrize("name", [x for x in reference.TEMPLATES if "deepseek" not in x])
def test_published_templates_give_every_turn_as_it_is_served(name, corpora):
    template = (corpora / "chat-templates" / f"{name}.jinja").read_text()
    tokens, accepted = {"bos_token": "<s>", "eos_token": "</s>"}, 0
    rows = renderer(template, **tokens)
    for record in reference.shared_records(corpora / "chats")[::5]:
        try:
            found = rows(record["messages"], tools=record.get("tools"))
        except ValueError as error:
            assert "does not show" in str(error) or "the template " in str(error)
            continue
        accepted, chat = accepted + 1, reference.as_openai(record, name)
        answers = [at for at, each in enumerate(chat["messages"]) if each["role"] == "assistant"]
        whole, last = reference.rendered(template, chat, **tokens), found[-1][1][-1]
        # gpt-oss removes the reasoning before a call once the answer is there, and so too late.
        if whole.startswith(last) or name != "gptoss":
            assert found[-1][0] == whole
        assert whole.endswith(found[-1][0].removeprefix(last))
        assert [prompt for _, prompts in found for prompt in prompts] == [
            reference.rendered(template, chat, at, add_generation_prompt=True, **tokens)
            for at in answers
        ]
    assert accepted >= (130 if name == "qwen3" else 50)


@pytest.mark.slow
def test_prepared_ids_give_the_same_batches(configure):
    chats = [
        said(f"u {x}", "a b", reasoning=x) + said("u c", f"a {x}") for x in support.sentences(30)
    ]
    config = configure(chats, THINKING, max_length=64, overflow="split")
    config["batching"] = {"method": "packed", "max_tokens": 256}
    online = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    tfseq.prepare(config, ["train"])
    assert support.same_batches(support.as_numpy(tfseq.make_input_fn(config, epochs=1)()), online)


def test_a_models_folder_keeps_the_template(configure, shown, tmp_path):
    config = tfseq.load_config(configure([said("u a", "a b")], MERGING))
    expected, fingerprints = shown(config), tfseq.make_input_fn(config).split.fingerprints
    save_config(str(tmp_path / "run"), config)
    (tmp_path / "own.jinja").unlink()
    saved = read_config(str(tmp_path / "run"))
    assert shown(saved) == expected
    assert tfseq.make_input_fn(saved).split.fingerprints == fingerprints


def test_a_transform_cannot_change_a_rendered_chat(configure):
    config = configure([said("u a", "a b")])
    config["data"]["train"]["transforms"] = [
        lambda examples, random: {"messages": tf.strings.upper(examples["messages"])}
    ]
    with pytest.raises(tfseq.ConfigError, match="has been rendered by then"):
        tfseq.make_input_fn(config)


@pytest.mark.slow
def test_an_export_takes_raw_chats_or_else_ids(configure, tmp_path, caplog):
    chats = [said("u ko mi", "a la", "u <|im_end|>"), said("s a", "u b", "a c")]
    turns = [[[each["role"], each["content"]] for each in chat] for chat in chats]
    for template in (CHATML, MERGING):
        config = configure(chats, template, infer_padding="left")
        (expected,) = support.as_numpy(tfseq.make_input_fn(config, "infer")())
        with caplog.at_level(logging.WARNING, "tfseq"):
            tfseq.export_preprocessing(config, tmp_path / "export")
        assert ("takes the prompt's ids" in caplog.text) == (template == MERGING)
        ids = support.rows_of(tfseq.make_input_fn(config, "infer"))["messages_ids"].to_tensor(-1)
        loaded = tf.saved_model.load(str(tmp_path / "export"))
        found = loaded.signatures["serving_default"](
            messages=ids if template == MERGING else tf.constant(turns)
        )
        for key in ("messages_ids", "messages_padding_mask"):
            assert (
                found[key].numpy().tolist() == expected[key][expected["index"].argsort()].tolist()
            )


def test_a_dataset_of_ones_own_needs_a_text_for_each_role(configure):
    chat = {"role": ["user", "assistant"], "content": ["ko", "mi"]}
    dataset, records = tf.data.Dataset.from_tensors({"messages": chat}), [said("u ko", "a mi")]
    (batch,) = support.as_numpy(tfseq.batches(dataset, configure(records), "eval"))
    rows = support.rows_of(tfseq.make_input_fn(configure(records), "eval"))
    for key in ("messages_ids", "messages_loss_mask"):
        assert batch[key].tolist() == rows[key].to_list()
    odd = CHATML.replace("m.content", "m.content.replace('/quiet', '')")
    for template in (odd, MERGING):
        with pytest.raises(tfseq.ConfigError, match="only Python can render"):
            tfseq.batches(dataset, configure(records, template))


def test_an_optional_part_goes_with_its_field(configure, shown):
    records = [
        {"q": "a", "extra": "b", "z": "c"},
        {"q": "a", "extra": " ", "z": "c"},
        {"q": "a", "z": "c"},
    ]
    config = configure(records, train_on="z")
    config["features"]["messages"]["template"] = "{q}{? {{{extra|trim}}}?}\n{z}"
    assert shown(config) == ["a {b} [c]", "a [c]", "a [c]"]
    assert shown(config, "infer") == ["a {b} ", "a ", "a "]


@pytest.mark.slow
def test_the_margin_of_the_dpo_example_rises(model, tmp_path):
    from examples import dpo

    records = [{"prompt": x, "chosen": "ba ko", "rejected": "mi la"} for x in support.sentences(40)]
    path = support.write_lines(tmp_path / "pairs.jsonl", map(json.dumps, records))
    first, second = dpo.main(path, {"type": "huggingface", "model": str(model[0])})
    assert 0 < first < second
