"""What a Jinja template must give, worked out with plain Jinja on chats in OpenAI's form."""

import datetime
import gzip
import json
import re

import jinja2.sandbox

TODAY = datetime.datetime(2025, 1, 1)
TEMPLATES = (
    "deepseek_r1_distill",
    "deepseekv3",
    "gemma",
    "gemma3",
    "gptoss",
    "llama3",
    "llama3_1",
    "mistral",
    "phi4",
    "qwen2_5",
    "qwen3",
    "smollm2",
)
_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}


def special_tokens_in(template):
    return sorted({*re.findall(r"<[|｜][^\s<>]+[|｜]>|<\w+_of_turn>", template)})


def rendered(template, chat, count=None, **variables):
    def refuse(message):
        raise jinja2.TemplateError(message)

    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value, **how: json.dumps(value, ensure_ascii=False, **how)
    jinja.globals |= {"raise_exception": refuse, "strftime_now": TODAY.strftime}
    if template not in _COMPILED:
        _COMPILED[template] = jinja.from_string(template)
    variables = {"add_generation_prompt": False, "tools": chat.get("tools"), **variables}
    return _COMPILED[template].render(messages=chat["messages"][:count], **variables)


_COMPILED = {}


def shared_records(folder):
    """The shared chats with tools and with reasoning, and the chosen side of each pair."""

    def text_of(name):
        return gzip.decompress((folder / name).read_bytes()).decode()

    records = json.loads(text_of("glaive_toolcall_en_demo.json.gz"))
    records = [{"messages": each["conversations"], "tools": each["tools"]} for each in records]
    records += map(json.loads, text_of("reason_tool_use_demo_50.jsonl.gz").strip().split("\n"))
    pairs = json.loads(text_of("dpo_en_demo.json.gz"))
    return records + [{"messages": [*each["conversations"], each["chosen"]]} for each in pairs]


def as_openai(record, name):
    """A shared record as the makers of this template would have it passed."""
    tools = json.loads(record.get("tools") or "[]")
    tools = [
        each if "function" in each else {"type": "function", "function": each} for each in tools
    ]
    return {
        "messages": [_message(each, name) for each in record["messages"]],
        "tools": tools or None,
    }


def _message(given, name):
    role, parts = given.get("from") or given["role"], given.get("content")
    if role == "function_call":
        calls = json.loads(given["value"])
        calls = calls if isinstance(calls, list) else [calls]
        role, parts = "assistant", [{"type": "tool_call", "value": json.dumps(x)} for x in calls]
    parts = parts or [{"type": "text", "value": given["value"]}]
    texts, thoughts, calls = (
        [each["value"] for each in parts if each["type"] == kind]
        for kind in ("text", "reasoning", "tool_call")
    )
    message = {"role": _ROLES.get(role, role), "content": "".join(texts)}
    if thoughts:
        message["thinking" if name == "gptoss" else "reasoning_content"] = "".join(thoughts)
    if calls:
        message["tool_calls"] = [{"type": "function", "function": json.loads(x)} for x in calls]
    return message
