"""Run in a server's environment: which of the schemas on stdin its own back ends refuse."""

import json
import sys


def sglang(schema):
    from sglang.srt.constrained.json_schema_validation import validate_xgrammar_json_schema

    validate_xgrammar_json_schema(schema)


def vllm(schema):
    """By default it falls back from XGrammar to llguidance."""
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.structured_output import backend_guidance, backend_xgrammar

    asked = SamplingParams(structured_outputs=StructuredOutputsParams(json=schema))
    try:
        backend_xgrammar.validate_xgrammar_grammar(asked)
    except Exception:
        backend_guidance.validate_guidance_grammar(asked)


def refuses(check, schema):
    try:
        check(schema)
    except ImportError:
        raise
    except Exception:
        return True
    return False


if __name__ == "__main__":
    check = {"sglang": sglang, "vllm": vllm}[sys.argv[1]]
    print("\n" + json.dumps([refuses(check, schema) for schema in json.load(sys.stdin)]))
