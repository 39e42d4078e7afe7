# prebuildify can only drive node-gyp, so this hands the work to the CMake build.
{
  "targets": [
    {
      "target_name": "thoughtloop",
      "type": "none",
      "actions": [
        {
          "action_name": "cmake",
          "inputs": [],
          "outputs": ["<(PRODUCT_DIR)/thoughtloop.node"],
          "action": ["npx", "jiti", "scripts/build-native.ts", "--out", "build/cmake", "--copy-to", "<(PRODUCT_DIR)"],
        }
      ],
    }
  ]
}
