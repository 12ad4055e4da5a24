"""Every use of a private name of TRL, transformers or vLLM."""
