"""Download SmolLM3-3B and write it as a quantised GGUF file.

llama.cpp's own converter handles every architecture, but needs PyTorch.

Usage: convert.py DOWNLOAD_DIR OUTPUT.gguf
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy the weights' type, bfloat16
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM3-3B"


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """Describe the network."""
    writer.add_name(MODEL)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    """Describe the byte-pair tokenizer."""
    vocabulary: dict[str, int] = tokenizer["model"]["vocab"]
    types = dict.fromkeys(vocabulary, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        vocabulary[added["content"]] = added["id"]
        types[added["content"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([types[token] for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def interleave(weight: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder each head's rows: llama.cpp rotates neighbours, where Transformers rotates halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def precision(name: str, weight: NDArray[Any]) -> gguf.GGMLQuantizationType:
    """Choose a tensor's type. The embeddings also score the next token, and suffer most from rounding."""
    if weight.ndim == 1:
        return gguf.GGMLQuantizationType.F32
    return gguf.GGMLQuantizationType.Q8_0 if name == "token_embd.weight" else gguf.GGMLQuantizationType.Q4_0


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    """Copy the tensors under llama.cpp's names."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    with safe_open(path, framework="numpy") as weights:
        for source in weights.offset_keys():
            name = names.get_name(source, try_suffixes=(".weight",))
            if name is None:
                sys.exit(f"{MODEL} has a tensor that this converter does not know: {source}")
            weight = weights.get_tensor(source)
            if ".attn_q." in name:
                weight = interleave(weight, config["num_attention_heads"])
            elif ".attn_k." in name:
                weight = interleave(weight, config["num_key_value_heads"])
            kind = precision(name, weight)
            writer.add_tensor(name, gguf.quantize(weight.astype(np.float32), kind), raw_dtype=kind)


def main(folder: Path, output: Path) -> None:
    """Download the model into folder, and convert it."""
    snapshot_download(MODEL, local_dir=folder, allow_patterns=["config.json", "tokenizer.json", "*.safetensors"])
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "smollm3")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
    for shard in sorted(folder.glob("*.safetensors")):
        add_weights(writer, config, shard)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder, output]:
            main(Path(folder), Path(output))
        case _:
            sys.exit(__doc__)
