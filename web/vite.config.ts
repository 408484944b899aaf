import { defineConfig } from "vite";

export default defineConfig({
  base: "/dashboard/",
  resolve: { alias: { "@paddock-run/sdk": new URL("../sdk/typescript/src/index.ts", import.meta.url).pathname } },
  build: {
    outDir: "../internal/server/dashboard/built/app",
    emptyOutDir: true,
    // The content security policy allows no data: URL.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.txt" },
    reportCompressedSize: false,
    rollupOptions: {
      onwarn(warning, warn) {
        // React's libraries mark themselves "use client", which means nothing here.
        if (warning.code !== "MODULE_LEVEL_DIRECTIVE") warn(warning);
      },
    },
  },
});
