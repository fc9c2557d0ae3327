"""SavedModels as servables."""
