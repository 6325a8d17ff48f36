"""Read-only access to a machine: this one, a container or a copied tree."""
