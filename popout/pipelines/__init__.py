"""One job a module, composed of ops, models and runtime."""
